"""One training step, and the state that it changes."""

import torch
from torch import Tensor, nn

from recognition import distributed
from recognition.checkpoint import NETWORK, Checkpoint
from recognition.config import Config
from recognition.fusion.schemes import DEPTH, RGB
from recognition.models.loss import ArcFace
from recognition.models.recogniser import Batch, Recogniser
from recognition.training.augment import add_bias, mirror_half, open_mouths, roughen

_OPTIMISER, _HEADS = "optimiser.", "heads."
_WARM_UP, _MARGIN_RAMP = 0.05, 0.3  # shares of the run
_CENTRE_LENGTH = 8.0
_DENSE_CLASSES = 32_768  # above this, updating every class at each step is most of its cost


class _Objective(nn.Module):
    """The sum of one ArcFace loss for each of the network's branches."""

    def __init__(self, network: Recogniser, classes: int, config: Config, sparse: bool) -> None:
        super().__init__()
        self.network = network
        self.heads = nn.ModuleDict(
            {
                name: ArcFace(
                    classes,
                    config.logit_scale,
                    config.max_classes,
                    sparse,
                    network.dimensions(name),
                )
                for name in network.trained_branches
            }
        )

    def forward(self, batch: Batch, labels: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        embeddings = self.network(batch)
        results = [head(embeddings[name], labels, margin) for name, head in self.heads.items()]
        losses, accuracies = map(torch.stack, zip(*results, strict=True))
        return losses.sum(), accuracies.mean()


class Trainer:
    def __init__(self, network: Recogniser, classes: int, config: Config) -> None:
        self.config, self.device = config, distributed.device()
        for name in set(network.backbones) - set(network.used_backbones):
            network.backbones[name].requires_grad_(False)
        is_alone = not torch.distributed.is_initialized()  # NCCL takes no sparse gradients
        is_many = classes > max(_DENSE_CLASSES, config.max_classes, 2 * config.batch_size)
        sparse = is_alone and is_many and config.optimiser == "adam"
        self.objective = _Objective(network, classes, config, sparse).train().to(self.device)
        for parameter in self.objective.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        self._parallel: nn.Module = self.objective
        if not is_alone:
            self._parallel = nn.parallel.DistributedDataParallel(self.objective)

        # A checkpoint numbers the optimiser's state in this order.
        self._parameters = sorted(self.objective.parameters(), key=lambda one: one.ndim <= 1)
        dense = list((network if sparse else self.objective).parameters())
        groups = [
            {"params": [one for one in dense if one.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [one for one in dense if one.ndim <= 1], "weight_decay": 0},
        ]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, config.learning_rate, fused=True)
            if config.optimiser == "adam"
            else torch.optim.SGD(groups, config.learning_rate, momentum=0.9)
        ]
        if sparse:
            self._optimisers.append(torch.optim.SparseAdam(self.objective.heads.parameters()))
        is_narrow = distributed.half_precision(self.device) == torch.float16
        self._scaler = torch.GradScaler(enabled=is_narrow)
        torch.backends.cudnn.benchmark = True

    def place_centres(self, centres: dict[str, Tensor]) -> None:
        """They are long, so that the optimiser's steps turn them slowly."""
        for name, head in self.objective.heads.items():
            placed = head.get_parameter("centres").data
            placed.copy_(centres[name]).mul_(
                _CENTRE_LENGTH / placed.norm(dim=1, keepdim=True).clamp_min(1e-12)
            )
            if torch.distributed.is_initialized():
                torch.distributed.broadcast(placed, 0)

    def learning_rate(self, progress: float) -> float:
        if not self.config.anneal:
            return self.config.learning_rate
        return self.config.learning_rate * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))

    def step(self, batch: Batch, labels: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """Returns the loss and the accuracy. `progress` runs from 0 to 1 over the whole run."""
        # A full margin from the first step can keep an untrained network from learning at all.
        margin = self.config.margin * min(progress / _MARGIN_RAMP, 1)
        batch = {name: x.to(self.device, non_blocking=True).float() for name, x in batch.items()}
        inputs = self.objective.network.architecture.inputs
        mirror_half(batch, inputs)
        if self.config.bias_mm and inputs.depth and inputs.depth.template:
            add_bias(batch[DEPTH], inputs.depth.template, self.config.bias_mm)
        if self.config.open_mouths:
            open_mouths(batch[DEPTH], self.config.open_mouths)
        if RGB in batch:
            roughen(batch[RGB])
        if not self.objective.network.training:  # it was validated
            self.objective.train()
        with distributed.mixed_precision(self.device):
            loss, accuracy = self._parallel(
                batch, labels.to(self.device, non_blocking=True), margin
            )
        self.objective.zero_grad()
        self._scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate(progress)
            self._scaler.step(optimiser)
        self._scaler.update()
        return loss.detach(), accuracy

    def tensors(self, is_finished: bool) -> dict[str, Tensor]:
        """A finished run keeps only the network."""
        if is_finished:
            return self.objective.network.state_dict(prefix=NETWORK)
        found = self.objective.state_dict()
        for number, parameter in enumerate(self._parameters):
            for name, value in self._owner(parameter).state.get(parameter, {}).items():
                found[f"{_OPTIMISER}{number}.{name}"] = torch.as_tensor(value)
        return found

    def restore(self, checkpoint: Checkpoint) -> None:
        self.objective.network.load_state_dict(checkpoint.part(NETWORK))
        self.objective.heads.load_state_dict(checkpoint.part(_HEADS))
        for key, value in checkpoint.part(_OPTIMISER).items():
            number, name = key.split(".")
            parameter = self._parameters[int(number)]
            owner = self._owner(parameter)
            # The fused optimiser needs its moments laid out in memory as their parameters are.
            like = torch.empty_like(parameter) if value.ndim else parameter.new_empty(())
            is_count = not value.ndim and isinstance(owner, torch.optim.SparseAdam)
            owner.state[parameter][name] = int(value) if is_count else like.detach().copy_(value)

    def _owner(self, parameter: Tensor) -> torch.optim.Optimizer:
        is_centres = any(parameter is one for one in self.objective.heads.parameters())
        return self._optimisers[-1 if is_centres else 0]
