from typing import Annotated, Literal

from typer import Argument, Option

from corpusforge.commands import evaluate, options
from corpusforge.commands.train import (
    LearningRate,
    MicroBatch,
    Output,
    Precision,
    Seed,
    set_up_training,
)


def finetune(
    task: Annotated[
        Literal["classify", "tag", "squad", "choice"],
        Argument(metavar="TASK", help="classify, tag, squad or choice."),
    ],
    model: evaluate.Model,
    train: Annotated[str, Option(metavar="FILE", help="The examples to learn from.")],
    dev: Annotated[str, Option(metavar="FILE", help="The examples to score.")],
    output: Output,
    epochs: Annotated[float, Option(metavar="N", help="Passes over --train, or a fraction.")] = 3,
    batch_size: Annotated[
        int, Option(metavar="N", min=1, help="Examples in a step, over all processes.")
    ] = 32,
    micro_batch: MicroBatch = None,
    learning_rate: LearningRate = None,
    seed: Seed = 0,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Learn from a random N of --train.")
    ] = None,
    dev_limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Score only the first N of --dev.")
    ] = None,
    text_fields: evaluate.TextFields = None,
    label_field: evaluate.LabelField = None,
    labels: evaluate.Labels = None,
    encoding: options.Encoding = None,
    max_length: evaluate.MaxLength = None,
    advance: evaluate.Advance = None,
    scores: Annotated[
        bool | None, Option("--scores/--classes", help="What the labels are. Default: by the file.")
    ] = None,
    both_orders: Annotated[
        bool | None,
        Option("--both-orders/--one-order", help="Swap pairs too. Default: for GPT on similarity."),
    ] = None,
    lm_weight: Annotated[
        float | None, Option(metavar="WEIGHT", min=0, help="Scales GPT's LM loss. Default: 0.5.")
    ] = None,
    join: Annotated[
        Literal["input", "output", "both", "none"] | None,
        Option(help="Where ELMo's features enter the task model. Default: input."),
    ] = None,
    precision: Precision = None,
    as_json: options.Json = False,
) -> None:
    """Teach a pretrained model a task. Run it again to finish a stopped run."""
    names = evaluate.parse_labels(labels)
    set_up_training()
    from corpusforge.report.terminal import say
    from corpusforge.trainers.learner import this_process
    from corpusforge.trainers.tasks import finetuning
    from corpusforge.trainers.tasks.files import Reading

    results = finetuning.finetune(
        task,
        model,
        train,
        dev,
        output,
        schedule=finetuning.Schedule(
            epochs, batch_size, learning_rate, seed, micro_batch, precision
        ),
        limit=limit,
        dev_limit=dev_limit,
        reading=Reading(encoding or "utf-8", text_fields or (), label_field),
        names=names,
        max_length=max_length,
        advance=advance,
        scores=scores,
        both_orders=both_orders,
        lm_weight=lm_weight,
        join=join,
    )
    process = this_process()
    if process.is_main_process:
        evaluate.print_results(results, as_json)
        say(f"{output} is ready, with the predictions in {finetuning.PREDICTIONS}.")
    process.destroy_process_group()
