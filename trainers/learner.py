"""One optimizer step or one validation, over any number of micro-batches and processes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import torch
from accelerate import PartialState
from accelerate.utils import recursively_apply, reduce
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.randomness import derive_key
from corpusforge.recipes.recipe import Train
from corpusforge.report.terminal import say
from corpusforge.trainers.objectives import Batch, Inputs, Objectives, Output, Prepared

Metrics = dict[str, float]  # "loss", and "NAME/loss" and "NAME/accuracy" for each objective
ByteCounter = Callable[[Batch], int]  # of the text that the first objective's loss is summed over
_GRAPHS = 64  # each task of a mixture compiles its own, for each way to attend


@dataclass(frozen=True)
class Execution:
    """Says how a step is computed. What is None suits the device: bf16 and compiled on a GPU."""

    micro_batch: int
    precision: Literal["bf16", "fp32"] | None = None
    compile: bool | None = None
    backend: str = "inductor"
    micro_batch_at: Callable[[int], int] | None = None  # by step, where shorter rows allow more


def this_process() -> PartialState:
    """Return this process's device and rank. Under torchrun, the first call joins the others.

    An `Accelerator` would share its precision with every `Trainer` in the process.
    """
    return PartialState(cpu=not torch.cuda.is_available())  # Apple's and other GPUs are untested


def require_equal_shares(batch_size: int) -> None:
    if batch_size % (processes := this_process().num_processes):
        raise CorpusforgeError(
            f"a batch of {batch_size} rows cannot be shared equally by {processes} processes: "
            "give a --batch-size that can"
        )


def learning_rate_at(step: int, train: Train) -> float:
    """Return the learning rate of a step, counted from 0.

    Neither the first nor the last is zero.
    """
    warmup = round(train.warmup * train.steps)
    if step < warmup:
        return train.learning_rate * (step + 1) / warmup
    falling = train.steps - warmup
    if train.decay == "wsd":
        falling = min(falling, max(round(train.cooldown * train.steps), 1))
    done = max(step - (train.steps - falling), 0) / falling
    left = (1 + math.cos(math.pi * done)) / 2 if train.decay == "cosine" else 1 - done
    return train.learning_rate * left


class Learner:
    """Trains and measures a model. It holds the optimizer and the count of steps."""

    def __init__(
        self, objectives: Objectives, train: Train, execution: Execution, seed: int = 0
    ) -> None:
        self.process = this_process()
        self.device = self.process.device
        self.objectives, self.train, self.steps_done = objectives.to(self.device), train, 0
        self.memory: Tensor | None = None
        self._micro_batch, self._seed = execution.micro_batch, seed
        self._micro_batch_at = execution.micro_batch_at or (lambda step: execution.micro_batch)

        on_gpu = self.device.type == "cuda"
        has_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        self.uses_bf16 = execution.precision == "bf16" if execution.precision else has_bf16
        if self.uses_bf16 and not objectives.takes_bf16():
            say("This model fails in bf16, so it trains in fp32.")
            self.uses_bf16 = False
        wanted = has_bf16 if execution.compile is None else execution.compile
        self.is_compiled = wanted and objectives.compiles
        if self.is_compiled:
            self._compile(execution.backend)
        self._module: Any = objectives
        if self.process.num_processes > 1:
            searches = not objectives.uses_every_parameter
            self._module = DistributedDataParallel(objectives, find_unused_parameters=searches)
        self.optimizer = _adamw(objectives, train)
        self._weights = torch.tensor(list(objectives.weights.values()), device=self.device)
        self._tally, self._norms = self._new_tally(), torch.zeros((), device=self.device)

    def step(self, batch: Batch) -> int:
        """Learn from this process's rows of a batch, and return their tokens.

        Nothing here waits for the device. `report` does, and notices a loss that is not finite.
        """
        self._module.train()
        rows = self._micro_batch_at(self.steps_done)
        parts = self._prepare(batch, rows)
        counts = self._count(parts)
        processes = self.process.num_processes  # DDP averages over them
        scales = self._weights * processes / reduce(counts, "sum").clamp(min=1)
        self._tally[2] += counts

        outputs, fed = [], self._feed(batch, parts, rows, self.memory, self.steps_done)
        for index, inputs in enumerate(fed):
            waits = processes > 1 and index < len(parts) - 1  # gradients are exchanged once
            with self._module.no_sync() if waits else nullcontext():
                with self._autocast():
                    outputs.append(self._module(inputs))
                sums = self._stack(outputs[-1])
                (sums[0] * scales).sum().backward()
            self._tally[:2] += sums.detach()
        self.memory = _join_memories(outputs)

        self._norms += torch.nn.utils.clip_grad_norm_(self.objectives.parameters(), self.train.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate_at(self.steps_done, self.train)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps_done += 1
        return sum(part.tokens for part in parts)

    def skip(self) -> None:
        """Count a step without learning from it."""
        self.steps_done, self.memory = self.steps_done + 1, None

    def report(self) -> Metrics:
        """Return the training metrics since the last call."""
        self._require_finite(self._norms)
        tally, self._tally = self._tally, self._new_tally()
        return self._metrics(tally)

    def measure(self, batches: Iterable[Batch]) -> Metrics:
        """Return the metrics of these batches and of the other processes', which may be fewer."""
        return self._metrics(self._tally_of(batches))

    def measure_sources(
        self, sources: Mapping[str, Iterable[Batch]], count_bytes: ByteCounter, each: bool
    ) -> Metrics:
        """Return the metrics of all sources together, and `each` one's as "SOURCE: NAME/loss"."""
        tallies = {name: self._tally_of(batches, count_bytes) for name, batches in sources.items()}
        metrics = self._metrics(sum(tallies.values(), self._new_tally()))
        for source, tally in tallies.items() if each else ():
            metrics |= {f"{source}: {k}": v for k, v in self._metrics(tally).items() if "/" in k}
        return metrics

    def to_device(self, inputs: Inputs) -> Inputs:
        def move(tensor: Tensor) -> Tensor:
            if self.device.type == "cuda":
                return tensor.pin_memory().to(self.device, non_blocking=True)
            return tensor.to(self.device)

        return dict(recursively_apply(move, inputs))

    def _compile(self, backend: str) -> None:
        """Compile the model's forward pass for training, and go on uncompiled if that fails.

        A failure is handled inside the module, so that DDP sees one call on every process.
        """
        torch._dynamo.config.recompile_limit = _GRAPHS
        if hasattr(config := torch._functorch.config, "force_non_lazy_backward_lowering"):
            config.force_non_lazy_backward_lowering = True  # or it could fail amid a backward pass
        eager = self.objectives.forward
        # Or else sizes turn symbolic one compilation at a time, and a constant one breaks DDP.
        compiled = torch.compile(eager, backend=backend, dynamic=True)

        def forward(inputs: Inputs) -> Output:
            if self.is_compiled and self.objectives.training:
                try:
                    return compiled(inputs)
                except torch._dynamo.exc.TorchDynamoException as error:
                    reason = " ".join(str(error).strip().split("\n\n")[0].split())
                    say(f"Compiling failed, so training goes on uncompiled: {reason}")
                    self.is_compiled = False
            return eager(inputs)

        self.objectives.forward = forward  # type: ignore[method-assign]

    def _tally_of(self, batches: Iterable[Batch], count_bytes: ByteCounter | None = None) -> Tensor:
        tally, memory, rows = self._new_tally(), None, self._micro_batch
        self.objectives.eval()  # which also runs it uncompiled
        with torch.no_grad(), self._autocast():
            for number, batch in enumerate(batches):
                parts = self._prepare(batch, rows)
                outputs = list(map(self.objectives, self._feed(batch, parts, rows, memory, number)))
                memory = _join_memories(outputs)
                tally[:2] += sum(map(self._stack, outputs))
                tally[2] += self._count(parts)
                tally[3, 0] += count_bytes(batch) if count_bytes else 0
        return tally

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bf16)

    def _prepare(self, batch: Batch, rows: int) -> list[Prepared]:
        return list(map(self.objectives.prepare, self.objectives.split(batch, rows)))

    def _feed(
        self, batch: Batch, parts: list[Prepared], rows: int, memory: Tensor | None, step: int
    ) -> Iterator[Inputs]:
        """Yield each micro-batch's inputs on the device, with its memory if its rows continue.

        Each gets a seed of its own, so a checkpoint needs no random state.
        """
        continues = self.objectives.continues(batch)
        first = self.process.process_index * len(parts)
        for index, part in enumerate(parts):
            self._reseed(derive_key(self._seed, step, first + index))
            inputs = self.to_device(part.inputs)
            if continues and memory is not None:
                inputs["memory"] = memory.split(rows)[index]
            yield inputs

    def _reseed(self, seed: int) -> None:
        # torch.manual_seed would format a stack trace for each kind of device that is not in use.
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _count(self, parts: Sequence[Prepared]) -> Tensor:
        counts = [sum(p.counts.get(name, 0) for p in parts) for name in self.objectives.weights]
        on_device: Tensor = self.to_device({"counts": torch.tensor(counts)})["counts"]
        return on_device

    def _stack(self, output: Output) -> Tensor:
        """Return each objective's summed loss and correct count, in the shape (2, objectives)."""
        absent = torch.zeros(2, device=self.device)
        sums = {
            name: torch.stack([loss, hits.float()]) for name, (loss, hits) in output.scores.items()
        }
        return torch.stack([sums.get(name, absent) for name in self.objectives.weights], 1)

    def _new_tally(self) -> Tensor:
        """Return zeros (4, objectives) in which to add up losses, hits, targets and their bytes."""
        return torch.zeros(4, len(self._weights), device=self.device)

    def _metrics(self, tally: Tensor) -> Metrics:
        tally = reduce(tally, "sum")
        self._require_finite(tally)
        metrics = {"loss": 0.0}
        for (name, weight), (loss, correct, count, size) in zip(
            self.objectives.weights.items(), tally.T.tolist(), strict=True
        ):
            if count:
                metrics["loss"] += weight * loss / count
                metrics |= {f"{name}/loss": loss / count, f"{name}/accuracy": correct / count}
            if size:
                metrics[f"{name}/bits_per_byte"] = loss / math.log(2) / size
        return metrics

    def _require_finite(self, sums: Tensor) -> None:
        if not sums.isfinite().all():
            raise CorpusforgeError(
                f"the loss or its gradient is not finite by step {self.steps_done}: rerun with a "
                f"--learning-rate below {self.train.learning_rate:g}"
            )


def _join_memories(outputs: Sequence[Output]) -> Tensor | None:
    memories = [output.memory for output in outputs if output.memory is not None]
    return torch.cat(memories) if memories else None


def _adamw(objectives: Objectives, train: Train) -> torch.optim.AdamW:
    """Return the optimizer. As in BERT, biases and norms get no weight decay."""
    decaying, others = list[Tensor](), list[Tensor]()
    for name, parameter in objectives.named_parameters():
        if parameter.requires_grad:
            is_matrix = parameter.ndim > 1 and not name.endswith("bias")
            (decaying if is_matrix else others).append(parameter)
    groups: list[dict[str, Any]] = [{"params": decaying}, {"params": others, "weight_decay": 0.0}]
    return torch.optim.AdamW(
        groups, train.learning_rate, (0.9, train.beta2), 1e-6, train.weight_decay, fused=True
    )
