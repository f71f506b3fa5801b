"""A model that `train` or `finetune` wrote, or a released one: its kind, its limits, its heads."""

from typing import Any, Literal

import transformers
from torch import nn
from transformers import OpenAIGPTConfig, OpenAIGPTModel, OpenAIGPTPreTrainedModel
from transformers.modeling_outputs import TokenClassifierOutput
from transformers.models.auto import modeling_auto

from corpusforge.batches.families import family_traits
from corpusforge.batches.models import read_config, traits_of
from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.trainers.models.albert import share_layers
from corpusforge.trainers.models.elmo_model import ElmoConfig
from corpusforge.trainers.models.released import load_tokenizer, load_weights
from corpusforge.trainers.tasks import elmo
from corpusforge.trainers.tasks.forms import Form, TokenizerForm, with_gpt_forms


class OpenAIGPTForTokenClassification(OpenAIGPTPreTrainedModel):
    """GPT-1 with a linear head on each token, which `transformers` lacks."""

    def __init__(self, config: OpenAIGPTConfig) -> None:
        super().__init__(config)
        self.transformer = OpenAIGPTModel(config)
        self.classifier = nn.Linear(config.n_embd, len(config.id2label or ()))
        self.post_init()  # type: ignore[no-untyped-call]

    def forward(self, **arguments: Any) -> TokenClassifierOutput:
        output = self.transformer(**arguments)
        logits = self.classifier(output.last_hidden_state)
        return TokenClassifierOutput(logits=logits, hidden_states=output.hidden_states)


Head = Literal["SequenceClassification", "TokenClassification", "QuestionAnswering", "CausalLM"]
_OWN_HEADS: dict[tuple[str, Head], Any] = {  # a span is two scores for each token
    (ElmoConfig.model_type, "SequenceClassification"): elmo.ElmoForSequenceClassification,
    (ElmoConfig.model_type, "TokenClassification"): elmo.ElmoForTokenClassification,
    (ElmoConfig.model_type, "QuestionAnswering"): elmo.ElmoForTokenClassification,
    ("openai-gpt", "TokenClassification"): OpenAIGPTForTokenClassification,
    ("openai-gpt", "QuestionAnswering"): OpenAIGPTForTokenClassification,
}
_USUAL_LENGTH, _NO_LIMIT = 512, 10**9


class SavedModel:
    """Reads a model's config and tokenizer, and loads its weights only when asked."""

    def __init__(self, name: str) -> None:
        self.name, self.config = name, read_config(name)
        self.kind: str = self.config.model_type
        self.is_elmo = self.kind == ElmoConfig.model_type
        self.is_causal = (
            self.kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            and self.kind not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
            and self.kind != "xlnet"
            and not self.config.is_encoder_decoder
        )
        # One that was made an encoder, as by MNTP, would see the token that it is to predict.
        self.predicts_next = self.is_causal and traits_of(self.config).objective == "causal"
        self.architecture: str = (self.config.architectures or [self.kind])[0]
        if self.is_causal and not self.predicts_next:
            self.architecture = f"bidirectional {self.architecture}"
        self.tokenizer = None if self.is_elmo else load_tokenizer(self.name)
        if self.tokenizer and not hasattr(self.tokenizer, "backend_tokenizer"):  # no offsets
            raise CorpusforgeError(f"{name} has no tokenizer.json: give --model one that does")
        self.form: Form = elmo.ElmoForm() if self.is_elmo else TokenizerForm(self.tokenizer)

    @property
    def is_language_model(self) -> bool:
        has_task_head = self.architecture.endswith(("Classification", "Answering"))
        return self.predicts_next and not has_task_head

    @property
    def summarises_last(self) -> bool:
        """Whether the token that stands for a whole row is the last, not the first."""
        return self.is_causal or self.kind == "xlnet"

    def adopt_gpt_forms(self) -> None:
        self.tokenizer = with_gpt_forms(self.tokenizer)
        self.form = TokenizerForm(self.tokenizer)
        self.config.pad_token_id = self.tokenizer.pad_token_id

    def max_length(self, asked: int | None) -> int:
        """Return the length of a row: `asked`, or else the length that the model was trained on."""
        if asked is None:
            trained = self.tokenizer.model_max_length if self.tokenizer else _NO_LIMIT
            length = min(trained, self.positions)
            return _USUAL_LENGTH if length >= _NO_LIMIT else int(length)
        if asked > self.positions:
            raise CorpusforgeError(
                f"{self.name} has {self.positions:,} positions: give a --max-length up to that"
            )
        return asked

    @property
    def positions(self) -> int:
        positions = getattr(self.config, "max_position_embeddings", -1)
        if family_traits(self.kind).counts_from_pad:
            positions -= self.config.pad_token_id + 1
        return int(positions) if positions > 0 else _NO_LIMIT

    def load(self, head: Head, to_train: bool = False) -> Any:
        """Load the model with this head. Only one that is to be trained may lack weights."""
        model, missing = load_weights(
            self._class_with(head), self.name, self.config, ignore_mismatched_sizes=to_train
        )
        if missing:
            if not to_train:
                raise CorpusforgeError(
                    f"{self.name} has no weights for {missing}: run corpusforge finetune first"
                )
            say(f"New weights: {missing}.")
        if self.kind == "albert":
            share_layers(model)
        if to_train and self.is_causal:
            _add_embeddings(model, len(self.tokenizer or ()))
        return model

    def _class_with(self, head: Head) -> Any:
        if own := _OWN_HEADS.get((self.kind, head)):
            return own
        stock = getattr(transformers, f"AutoModelFor{head}")
        if type(self.config) not in stock._model_mapping:
            raise CorpusforgeError(
                f"{self.name} is of the kind {self.kind}, which has no head for {head}: give "
                "--model one such as BERT or GPT-2"
            )
        return stock


def _add_embeddings(model: Any, tokens: int) -> None:
    """Give the model an embedding for each of so many tokens, new ones near the others' mean.

    Near zero, they would outscore all of GPT-2's tokens.
    """
    known = model.get_input_embeddings().num_embeddings
    if tokens > known:
        weight = model.resize_token_embeddings(tokens, mean_resizing=False).weight.data
        weight[known:] += weight[:known].mean(0)
