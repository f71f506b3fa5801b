"""What a recipe can say, and which combinations make sense."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from corpusforge.batches.families import family_traits
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.builder import RowBuilder
from corpusforge.objectives.corruption import Corrupter, Corruption
from corpusforge.objectives.corruptions.replace import Replace
from corpusforge.objectives.corruptions.sentinels import Sentinels, WithSentinels
from corpusforge.objectives.selection import Select
from corpusforge.objectives.specs import CorruptionSpec, Spec
from corpusforge.objectives.tokens import TokenTable
from corpusforge.objectives.weights import Weights
from corpusforge.recipes.kinds import Absent, is_plugin, make_builder, make_corruption, record_of
from corpusforge.section import Count, Section, Share
from corpusforge.sources.settings import Input
from corpusforge.text.frames import Frame
from corpusforge.text.revising import with_specials
from corpusforge.text.settings import Role, Text
from corpusforge.text.tokenizer import Tokenizer

Label = Literal["span_boundaries", "capitalised", "recurs"]
TaskName = Annotated[str, Field(pattern=r"^[a-z][a-z_]*$")]  # it becomes part of file names
Model = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]  # a model type of `transformers`
AnyBuilder = Annotated[SerializeAsAny[RowBuilder], BeforeValidator(make_builder)]
AnyCorruption = Annotated[SerializeAsAny[Corruption], BeforeValidator(make_corruption)]
_ROWS_IN_A_WINDOW = 16  # at least, or documents that fit a row would be cut into passages
_OWN_TRAIN_KEYS = {"gpt_version": "gpt", "sharing": "albert", "discriminator_weight": "electra"}
_OBJECTIVES = {
    "causal": "plain text (no select, and no classes or labels)",
    "masked": "masked rows (select, with corrupt.kind: replace)",
    "permuted": "permuted rows (select, with corrupt.kind: permute)",
    "words": "rows of words (rows.kind: words)",
    "seq2seq": "inputs and targets (corrupt.kind: sentinels, mixture or text_infilling)",
    "mntp": "rows for masked next-token prediction",
    "diffusion": "rows for masked diffusion",
    "labels": "rows with classes or labels",
}


class Task(Section):
    """One kind of example. Most recipes have just one."""

    rows: AnyBuilder
    masked: bool = False
    labels: list[Label] = Field(default_factory=list)


class Train(Section):
    """The defaults for `corpusforge train`."""

    steps: Count = 10_000
    batch_size: Count = 32
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4  # of a new model of the base size
    warmup: Share = 0.1
    decay: Literal["linear", "cosine", "wsd"] = "linear"
    cooldown: Share = 0.1  # the last share of the steps, in which wsd falls
    weight_decay: Share = 0.01
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.999
    clip: Annotated[float, Field(gt=0)] = 1.0
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None  # None: the model's own
    gpt_version: Literal[1, 2, 3] = 2
    sharing: Literal["all", "attention", "feed_forward", "none"] = "all"  # ALBERT's
    discriminator_weight: Annotated[float, Field(gt=0)] = 50.0  # ELECTRA's


class Recipe(Section):
    """How documents become rows. With `rows: null` and no tasks, they stay documents."""

    model: Model = "bert"
    tokenizer: str
    max_length: Annotated[int, Field(ge=8, le=2**20)] = 512
    seed: Annotated[int, Field(ge=0)] = 0
    validation: Annotated[float, Field(ge=0, lt=1)] = 0.01
    copies: Count = 1
    masks: Literal["dynamic", "static"] = "dynamic"
    window_tokens: Annotated[int, Field(ge=1024, le=2**28)] = 2**21
    input: Input = Input()
    text: Text = Text()
    rows: AnyBuilder | None = None
    select: Select | None = None
    corrupt: AnyCorruption = Replace()
    labels: list[Label] = Field(default_factory=list)
    tasks: dict[TaskName, Task] = Field(default_factory=dict)
    train: Train = Train()

    @property
    def all_tasks(self) -> dict[str, Task]:
        """The tasks in the order of their ids. That of a one-task recipe is called "main"."""
        if self.rows is None:
            return self.tasks
        return {"main": Task(rows=self.rows, masked=bool(self.corruption), labels=self.labels)}

    @property
    def uses_frame(self) -> bool:
        """Whether documents get start and end tokens, in rows or else in an export."""
        return not self.all_tasks or any(spec.rows.uses_frame for spec in self.specs.values())

    @property
    def corruption(self) -> CorruptionSpec | None:
        """What the corruption promises, or None if the rows stay as they are built."""
        spec = self.corrupt.spec(self.max_length)
        return spec if self.select or not spec.uses_select else None

    @property
    def weights(self) -> Weights | None:
        """The section `select.weights`, if the corruption follows it."""
        is_used = self.corruption and self.corruption.uses_select
        return self.select.weights if self.select and is_used else None

    @property
    def source_length(self) -> int:
        """The most tokens in a row before its corruption."""
        return self.corrupt.source_length(self.max_length) if self.corruption else self.max_length

    @property
    def specs(self) -> dict[str, Spec]:
        """What each task promises. They are made anew, so keep them out of loops."""
        length, corruption = self.source_length, self.corruption
        return {
            name: Spec(task.rows.spec(length), corruption if task.masked else None, (*task.labels,))
            for name, task in self.all_tasks.items()
        }

    @property
    def roles(self) -> list[Role]:
        """The special tokens that the tokenizer must have."""
        specs = [self.corruption, *(spec.rows for spec in self.specs.values())]
        return list(dict.fromkeys(role for spec in specs if spec for role in spec.roles))

    @property
    def stage_count(self) -> int:
        return self.select.stage_count if self.select else 1

    @property
    def plugins(self) -> dict[str, RowBuilder | Corruption]:
        parts: list[RowBuilder | Corruption] = [task.rows for task in self.all_tasks.values()]
        return {part.kind: part for part in [*parts, self.corrupt] if is_plugin(part.kind)}

    @property
    def lacks_corruption(self) -> bool:
        """Whether fresh masks need a plug-in that has not been given."""
        return isinstance(self.corrupt, Absent)

    def stage_at(self, step: int, steps: int) -> int:
        """Return the entry of `select.stages` or `select.phases` for this step of so many."""
        return self.select.stage_at(step, steps) if self.select else 0

    def frame(self, tokenizer: Tokenizer) -> Frame:
        """Return the tokens around each document, or refuse a tokenizer that has no fit ones.

        Everything that frames a document reads this value, from the manifest.
        """
        tokenizer.require(self.roles)
        vocabulary, specs = tokenizer.vocabulary, self.specs.values()
        roles, needs = vocabulary.roles, {role for spec in specs for role in spec.rows.roles}
        if needs >= {"cls", "end"}:  # XLNet, whose [SEP] and [CLS] end a row
            return Frame(closing=(roles["end"],))
        # Whole documents for an encoder get [CLS] and [SEP], unless the tokenizer is a decoder's.
        is_encoders = roles.keys() >= {"cls", "sep"} and "start" not in (*roles, *vocabulary.names)
        are_whole = any(
            s.rows.keeps_documents_whole for s in specs if s.model_objective == "masked"
        )
        if needs >= {"cls", "sep"} or (is_encoders and are_whole):
            tokenizer.require(["cls", "sep"])
            return Frame.of_encoder(roles)
        if "end" in needs or any(spec.rows.uses_frame for spec in specs):
            tokenizer.require(["start"] if "start" in roles else [])
            tokenizer.require(["end"] if vocabulary.names.get("end", True) else [])
        return Frame.of_decoder(roles)

    def bound_to(self, tokenizer: Tokenizer) -> tuple[Self, Tokenizer]:
        """Return the recipe completed from the tokenizer, and that with any tokens it must add."""
        length = self.max_length
        if isinstance(self.corrupt, WithSentinels):
            tokenizer = with_specials(tokenizer, self.corrupt.missing_tokens(tokenizer, length))
        try:
            tasks = {
                name: task.model_copy(update={"rows": task.rows.bind(tokenizer, length)})
                for name, task in self.all_tasks.items()
            }
            bound: dict[str, Any] = {"rows": tasks["main"].rows} if self.rows else {"tasks": tasks}
            recipe = self.model_copy(
                update=bound | {"corrupt": self.corrupt.bind(tokenizer, length)}
            )
            needed = [name for spec in recipe.specs.values() for name in spec.rows.special_tokens]
        except ValueError as error:
            raise CorpusforgeError(str(error)) from None
        if recipe.corruption and (denoising := recipe.corruption.denoising):
            sentinels = set(denoising.sentinel_ids)
            needed += [name for name, index in tokenizer.ids.items() if index in sentinels]
        for name in set(needed).intersection(self.text.keep_special_tokens):
            raise CorpusforgeError(
                f"text.keep_special_tokens has {name!r}, which only the recipe may put in a row: "
                "build from the text, without keeping it"
            )
        return recipe, with_specials(tokenizer, needed)

    def corrupter(self, tokens: TokenTable) -> Corrupter | None:
        if not self.corruption:
            return None
        reuse = max(spec.rows.reuse for spec in self.specs.values())
        return Corrupter(self.corrupt, self.select, tokens, self.max_length, reuse)

    def revised(self, fields: Mapping[str, Any]) -> Self:
        """Return the recipe of these fields, with the plug-ins that this one has."""
        known = {kind: type(p) for kind, p in self.plugins.items() if not isinstance(p, Absent)}
        return self.model_validate(fields, context=known.get)

    def with_plugins(self, classes: Iterable[type]) -> Self:
        """Return a stored recipe with these classes for the plug-ins that it names."""
        # By their own names, since a package may offer a class under another module's.
        by_name = {plugin.__name__: plugin for plugin in classes}
        try:
            return self.model_validate(
                self.model_dump(), context=lambda kind: by_name.get(kind.partition(":")[2])
            )
        except ValidationError as error:
            raise CorpusforgeError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    def require_learnable(self) -> None:
        """Refuse rows that the model cannot learn from. Stored recipes are not held to this."""
        learns = family_traits(self.model).objective
        for spec in self.specs.values():
            if learns and learns != spec.model_objective:
                raise CorpusforgeError(
                    f"model {self.model} learns from {_OBJECTIVES[learns]}, and this recipe "
                    f"makes {_OBJECTIVES[spec.objective]}"
                )

    def idle_keys(self) -> dict[str, str]:
        idle = {
            f"train.{key}": f"only model {model} has it"
            for key, model in _OWN_TRAIN_KEYS.items()
            if self.model != model
        }
        rows = [spec.rows for spec in self.specs.values()]
        if not rows:
            keys = "max_length", "seed", "copies", "window_tokens", "labels", "train"
            idle |= dict.fromkeys(keys, "this recipe makes no rows")
        elif not any(own.uses_frame or ("end" in own.roles and not own.reuse) for own in rows):
            idle["text.special_tokens.start"] = "these rows have no start token"
        if not any(task.masked for task in self.all_tasks.values()):
            why = "no task is masked" if self.tasks else "without select, nothing is masked"
            return idle | dict.fromkeys(("select", "corrupt", "masks"), why)
        if self.corruption and not self.corruption.uses_select:
            idle["select"] = f"corrupt.kind {self.corrupt.kind} chooses its own targets"
        return idle

    @model_validator(mode="before")
    @classmethod
    def _widen_window(cls, fields: Any) -> Any:
        """Give long rows a long window, since its last row may be nearly empty."""
        length = fields.get("max_length") if isinstance(fields, dict) else None
        if isinstance(length, int) and 2**16 <= length <= 2**20:
            return {"window_tokens": 4 * _ROWS_IN_A_WINDOW * length} | fields
        return fields

    @field_validator("corrupt")
    @classmethod
    def _give_select(cls, corrupt: Corruption, info: ValidationInfo) -> Corruption:
        """Tell sentinels whether there is a `select`. Other kinds always use one, or never."""
        select = info.data.get("select")
        return corrupt.with_select(select) if isinstance(corrupt, Sentinels) else corrupt

    @model_serializer(mode="wrap")
    def _record_plugins(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        fields = dump(self)
        homes = [(fields.get("corrupt"), self.corrupt, self.max_length)]
        for name, task in self.all_tasks.items() if self.plugins else ():
            section = fields.get("tasks", {}).get(name, fields)
            homes.append((section.get("rows"), task.rows, self.source_length))  # type: ignore[arg-type]
        for section, part, length in homes:
            if section and is_plugin(part.kind):
                section |= record_of(part, length)
                if isinstance(part, Corruption) and _weighs(part):
                    section["promises"]["weighs"] = True
        return fields

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if bool(self.rows) if self.tasks else "rows" not in self.model_fields_set:
            raise ValueError("give either rows or tasks")
        if self.tasks and self.labels:
            raise ValueError("with tasks, labels belong to each task")
        for name, spec in self.specs.items():
            self._check_task(self.all_tasks[name], spec)
        if self.select and self.corruption and self.corruption.uses_select:
            self._check_select(self.select, self.corruption)
        elif self.corruption and _weighs(self.corrupt):
            raise ValueError(
                f"{self.corrupt.kind}.weigh has no effect, as no select chooses the targets: give "
                "one, such as select.unit: token"
            )
        return self

    def _check_select(self, select: Select, corruption: CorruptionSpec) -> None:
        for unit, key in ("phrase", "phrases"), ("entity", "entities"):
            if unit in select.units and not getattr(self.text, key):
                raise ValueError(f"select uses {key}, so text.{key} must say where they come from")
        if (select.stages or select.phases) and self.masks == "static":
            raise ValueError(
                f"select.{'stages' if select.stages else 'phases'} needs masks: dynamic"
            )
        if max(select.rates) > corruption.highest_rate:
            raise ValueError(
                f"corrupt.kind: {self.corrupt.kind} needs a select.rate of at most "
                f"{corruption.highest_rate}"
            )

    def _check_task(self, task: Task, spec: Spec) -> None:
        kind, rows = task.rows.kind, spec.rows
        if self.tasks and rows.stands_alone:
            raise ValueError(f"rows.kind {kind} cannot be one of several tasks")
        if task.masked and not spec.corruption:
            raise ValueError("a masked task needs select")
        if rows.holds_words and (task.masked or task.labels):
            raise ValueError(f"{kind} rows take no select or labels")
        is_plain = not (self.tasks or task.labels or rows.classes or rows.reuse)
        if spec.objective in ("seq2seq", "mntp", "diffusion") and not is_plain:
            raise ValueError(f"corrupt.kind: {self.corrupt.kind} takes no tasks, classes or labels")
        least = _ROWS_IN_A_WINDOW * self.source_length
        if rows.keeps_documents_whole and self.window_tokens < least:
            raise ValueError(f"rows.kind: {kind} needs window_tokens of {least:,} or more")
        if "span_boundaries" in task.labels and not task.masked:
            raise ValueError("the label span_boundaries needs select")
        # One of several tasks is left out if it could have had a file of its own.
        is_optional = self.tasks and "file" in type(task.rows).model_fields
        if rows.records not in ("text", self.input.records) and not (rows.file or is_optional):
            raise ValueError(f"rows.kind: {kind} needs input.records: {rows.records}")


def _weighs(corruption: Corruption) -> bool:
    """Return whether its class gives tokens weights of its own."""
    return type(corruption).weigh is not Corruption.weigh
