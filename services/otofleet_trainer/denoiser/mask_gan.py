"""How the shipped denoiser is trained: on reconstruction throughout, and against the critic at the end."""

import torch

from otofleet.arrays import Floats
from otofleet.denoising.network import Network
from otofleet.denoising.offline import denoise_samples
from otofleet_trainer.denoiser.batches import Batch
from otofleet_trainer.denoiser.critic import Critic, critic_view
from otofleet_trainer.denoiser.export import export_onnx
from otofleet_trainer.denoiser.generator import Generator, initial_state
from otofleet_trainer.denoiser.losses import ReconstructionLoss
from otofleet_trainer.denoiser.muon import Muon
from otofleet_trainer.denoiser.plan import Plan
from otofleet_trainer.denoiser.recipe import Recipe, descend

_WARM_UP = 0.002
_DECAY_FROM = 0.45
_CRITIC_LEARNS_FROM = 0.7
_CRITIC_TEACHES_FROM = 0.75
_CRITIC_WEIGHT = 0.5


class MaskGan(Recipe):
    carried_state: torch.Tensor

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__()
        self.generator = Generator()
        self.critic = Critic()
        self.reconstruction = ReconstructionLoss()
        self.register_buffer("carried_state", initial_state(plan.batch_size))
        self.to(device)
        self._plan = plan
        self._network: Network | None = None
        self._bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        matrices = {p: p.ndim == 2 and min(p.shape) >= 64 for p in self.generator.parameters()}
        self.optimisers = [
            Muon([p for p in matrices if matrices[p]], weight_decay=0.03),
            torch.optim.AdamW([p for p in matrices if not matrices[p]], weight_decay=0.01),
            torch.optim.AdamW(self.critic.parameters(), 2e-3),
        ]

    def learn(self, batch: Batch, progress: float) -> dict[str, float]:
        *for_generator, for_critic = self.optimisers
        rate = self._plan.learning_rate * min(progress / _WARM_UP, 1, (1.01 - progress) / (1 - _DECAY_FROM))
        for optimiser in for_generator:
            optimiser.param_groups[0]["lr"] = rate
        self._network = None

        # Half the examples start where an unrelated one ended, which teaches long streams and scene changes.
        carried = torch.rand(len(batch.pairs), 1, device=self.carried_state.device) < 0.5
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            gains, state = self.generator(batch.features, self.carried_state * carried)
        self.carried_state = state.detach().nan_to_num()
        loss = self.reconstruction(gains, batch)
        losses = {"reconstruction": loss.item()}

        if self._plan.adversarial and progress > _CRITIC_LEARNS_FROM:
            views = critic_view(gains, batch.clean_mel, batch.noisy_mel)
            self.critic.remember(views, gains, batch)
            losses["critic"] = descend(self.critic.loss(), for_critic)
            if progress > _CRITIC_TEACHES_FROM:
                loss = loss + _CRITIC_WEIGHT * (1 - self.critic(views)).mean()
        descend(loss, *for_generator)
        return losses

    def enhance(self, noisy: Floats) -> Floats:
        """Runs the exported model, so that validation scores what would ship."""
        self._network = self._network or Network(export_onnx(self.generator))
        return denoise_samples(self._network, noisy)
