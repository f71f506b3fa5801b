"""Generated text, dense in what tokenizers treat specially."""

from hypothesis import strategies as st

WHITE_SPACE = (
    " \t\n\r\v\f\x1c\x1d\x1e\x1f\x85\xa0\u1680\u180e\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
    "\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
COMBINING = "\u0301\u0308\u0323\u0338\u0345\u093f\u0e31\u1161\u11a8\u20e3\u3099\ufe0f\uff9e"
INVISIBLE = "\x00\x01\x08\x1b\x7f\x8f\xad\u0600\u0d4e\u200b\u200c\u200d\u2060\ue000\ufeff\ufffd"
# Normalisers turn these into several characters, into spaces, or into punctuation.
UNSTABLE = "¨´ﬁﷺİẞΣǅ½…™㍿Ａ，▁Ġ\u037e\u1fef\u2260\u1100\uf900"
# Dashes, quotes and Chinese punctuation, and their neighbours.
_MARKS = [*range(0x200F, 0x202B), *range(0x3001, 0x3014), *range(0xFF07, 0xFF1D)]
TYPOGRAPHY = "".join(map(chr, _MARKS))
WORDS = [
    *("a", "I", "the", "The", "kayaking", "unrepeatable", "Mr", "U.S", "1", "2024", "café", "한국"),
    *(
        "图书馆",
        "一",
        "\u4dff",
        "\u9fff",
        "\ua000",
        "𠀀",
        "かな",
        "ไทย",
        "мир",
        "'s",
        "'ll",
        "##ing",
    ),
    *("😀", "👩‍👩‍👧", "🇫🇷", "👍🏽", "``", "''", ". ", ".\n", "。", "？", "”", "\n"),
    *".,!?\"'()-_#<|$/:;%",
]
SPECIALS = [
    *("[CLS]", "[SEP]", "[MASK]", "[PAD]", "[UNK]", "<s>", "</s>", "<mask>", "<pad>", "<unk>"),
    *("<|endoftext|>", "<|padding|>"),
]
ADDED = ["|||IP_ADDRESS|||", "|||EMAIL_ADDRESS|||", "[unused0]", "[unused12]", " " * 25, "<new>"]

_fragments = st.one_of(
    st.just(" "),
    st.sampled_from(WORDS),
    st.sampled_from(WORDS).map(" {}".format),
    st.text(WHITE_SPACE, min_size=1, max_size=3),
    st.sampled_from(COMBINING + INVISIBLE + UNSTABLE + TYPOGRAPHY),
    st.sampled_from(SPECIALS + ADDED),
    st.characters(codec="utf-8"),
)
documents = st.lists(st.lists(_fragments, max_size=24).map("".join), min_size=1, max_size=6)

LONG_WORDS = [
    f"a {unit * (10_000 // len(unit))} b" for unit in ["x", "kayak", "é", "图", "\u0301", " ", "."]
] + ["a" * length for length in (99, 100, 101)]  # around WordPiece's longest word


def every_character_at_a_cut():
    """Each awkward character at the start, at the end, and on both sides of each kind of cut."""
    characters = WHITE_SPACE + COMBINING + INVISIBLE + UNSTABLE + TYPOGRAPHY
    return [f"{c}An{c} {c}ox{c}  b{c},{c}图{c}\n{c} It. {c}" for c in characters]
