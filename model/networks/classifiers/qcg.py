"""QCG (Norcliffe-Brown et al. 2018): graph convolutions over regions, on edges that the question chooses."""

import math

import torch
from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import NormedLinear, Recurrent, linear_of_pair
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings

KERNELS = 8


class Qcg(Classifier):
    vote_shares = True

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, answers = settings.classifier.width, len(assets.vocabulary)
        node_width = self.region_width + (0 if settings.classifier.spatial_grid else 4)
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width)
        self.drop = self.dropout(0.5)
        self.edge_in = NormedLinear(node_width + width, width // 2, gain_per_output=True)
        self.edge_out = NormedLinear(width // 2, width // 2, gain_per_output=True)
        self.first = GraphConvolution(node_width, 2 * width)
        self.second = GraphConvolution(2 * width, width)
        self.head = NormedLinear(width, answers, gain_per_output=True)
        self.output = NormedLinear(answers, answers, gain_per_output=True)

    def rate_factor(self, parameter: str) -> float:
        return self.settings.classifier.edge_rate if parameter.startswith("edge_") else 1.0

    def logits(self, batch: Batch) -> Tensor:
        mask, boxes = batch["region_mask"], batch["boxes"]  # [B, N], [B, N, 4]
        q = self.question(self.words(batch["words"]), batch["word_mask"])[1]  # [B, H]
        nodes = self.regions(batch)  # [B, N, V]
        if not self.settings.classifier.spatial_grid:  # the grid's corners are the box
            nodes = torch.cat([nodes, boxes.to(nodes.dtype)], -1)
        nodes = self.drop(nodes)

        e = self.edge_out(linear_of_pair(self.edge_in.matrix(), self.edge_in.bias, nodes, q).relu()).relu().float()
        with torch.autocast(e.device.type, enabled=False):  # these products are large, and only their differences count
            adjacency = (e @ e.mT).masked_fill(~mask[:, None], -torch.inf)  # [B, N, N]
        strongest, which = adjacency.topk(min(self.settings.classifier.neighbours, mask.shape[1]))
        strengths = torch.zeros_like(adjacency).scatter(-1, which, strongest.softmax(-1))
        edges = torch.zeros_like(adjacency).scatter(-1, which, 1.0) * mask[:, None]

        centres = (boxes[..., :2] + boxes[..., 2:]) / 2
        dx, dy = (centres[:, :, None] - centres[:, None]).unbind(-1)
        polar = torch.hypot(dx, dy), torch.atan2(dx, dy)  # [B, N, N] each

        nodes = self.drop(self.first(nodes, strengths, *polar).relu())  # [B, N, 2H]
        nodes = self.second(nodes, edges, *polar).relu()  # [B, N, H]
        joint = (nodes * mask[..., None]).max(1).values * q.relu()  # no node is negative, so zeroed padding never wins
        return self.output(self.drop(self.head(joint).relu()))

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return super().loss(logits, targets) / (1 if self.softmax else logits.shape[1])


class GraphConvolution(nn.Module):
    """Gaussian kernels over where a neighbour lies; each has its own linear map to a share of the outputs."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.mean_distance = nn.Parameter(torch.rand(KERNELS, 1, 1))
        self.mean_angle = nn.Parameter((2 * torch.rand(KERNELS, 1, 1) - 1) * math.pi)
        self.distance_spread = nn.Parameter(torch.rand(KERNELS, 1, 1))
        self.angle_spread = nn.Parameter(torch.rand(KERNELS, 1, 1))

    def forward(self, nodes: Tensor, edges: Tensor, distance: Tensor, angle: Tensor) -> Tensor:
        turn = (angle[:, None] - self.mean_angle).abs()  # [B, K, N, N]
        turn = turn.minimum((2 * math.pi - turn).abs())
        exponent = (distance[:, None] - self.mean_distance) ** 2 * (-0.5 / (self.distance_spread**2 + 1e-14))
        exponent = exponent + turn**2 * (-0.5 / (self.angle_spread**2 + 1e-14))
        # A softmax normalises across kernels with no 0/0. The floor keeps out denormal numbers, on which CPUs crawl.
        weights = (exponent - exponent.detach().amax(1, keepdim=True)).clamp(min=-30).softmax(1) * edges[:, None]
        # Mapping first and summing after never copies a node for each of its neighbours.
        mapped = self.linear(nodes).unflatten(-1, (KERNELS, -1)).transpose(1, 2)  # [B, K, N, outputs / K]
        return (weights @ mapped).transpose(1, 2).flatten(2)
