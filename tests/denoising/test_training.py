from itertools import islice

import numpy as np
import pytest
import soundfile
import torch

from otofleet.denoising.network import Network
from otofleet.errors import InputError
from otofleet.model_store import shipped_model
from otofleet.sample_audio import PLACES, sample_scene
from otofleet_trainer.denoiser import evaluation, training
from otofleet_trainer.denoiser.batches import EXAMPLE_FRAMES, make_batch
from otofleet_trainer.denoiser.corpus import split_files
from otofleet_trainer.denoiser.examples import load_examples
from otofleet_trainer.denoiser.losses import ReconstructionLoss
from otofleet_trainer.denoiser.muon import Muon
from otofleet_trainer.denoiser.plan import Plan
from otofleet_trainer.denoiser.retraining import retrain_denoiser


def write_corpus(folder, **kinds):
    for kind, pick in kinds.items():
        (folder / kind).mkdir(parents=True)
        for number, place in enumerate(PLACES):
            soundfile.write(folder / kind / f"{number}.wav", pick(sample_scene(place)), 16000, "FLOAT")
    return folder


@pytest.fixture
def mixing(tmp_path):
    return write_corpus(tmp_path / "data", speech=lambda s: s.clean, noise=lambda s: s.noisy - s.clean)


@pytest.fixture
def pairs(tmp_path):
    return write_corpus(tmp_path / "data", clean=lambda s: s.clean, noisy=lambda s: s.noisy)


def test_no_file_is_on_both_sides_of_the_split(mixing):
    trained, held_out = (set(split_files(mixing / "speech", held_out=side)) for side in (False, True))
    assert held_out and not trained & held_out and len(trained | held_out) == 4


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(mixing, tmp_path):
    plan = Plan(steps=4, batch_size=2, validate_every=2, validation_examples=1)
    examples = [load_examples(mixing, held_out=side) for side in (False, True)]
    assert list(training.Run(tmp_path / "whole", plan).train(*examples)) == [1, 2, 3, 4]
    assert list(islice(training.Run(tmp_path / "parts", plan).train(*examples), 3)) == [1, 2, 3]
    assert list(training.Run(tmp_path / "parts", plan).train(*examples)) == [3, 4]
    assert (tmp_path / "parts/denoiser.onnx").read_bytes() == (tmp_path / "whole/denoiser.onnx").read_bytes()
    with pytest.raises(InputError, match="not a checkpoint of this architecture"):
        training.Run(tmp_path / "whole", Plan(architecture="paper"))


def test_training_on_pairs_learns_despite_silence_and_nan(pairs, tmp_path):
    for kind in ("clean", "noisy"):
        soundfile.write(pairs / kind / "00.wav", np.r_[np.zeros(9000), np.nan], 16000, "FLOAT")
    (pairs / "clean/3.wav").unlink()  # leaves a noisy place as the one held out
    result = training.train(
        pairs, tmp_path / "run", Plan(steps=40, batch_size=4, validation_examples=2), lambda _: None
    )
    assert result["si_sdr_db"] > result["unprocessed"]["si_sdr_db"] + 1
    assert Network((tmp_path / "run/denoiser.onnx").read_bytes())
    assert (tmp_path / "run/curves.png").exists()


def test_unequal_pairs_are_refused(pairs):
    soundfile.write(pairs / "noisy/0.wav", np.zeros(100), 16000)
    with pytest.raises(InputError, match=r"0\.wav: not as long as"):
        load_examples(pairs, held_out=False)


def test_the_comparison_scores_every_method(mixing, network, tmp_path):
    tables = evaluation.compare_methods(mixing, tmp_path, network, steps=2, clips=2, on_step=lambda _: None)[
        "tables"
    ]
    sdr_db = {method: scores["sdr_db"] for method, scores in tables["noise"].items()}
    assert sdr_db["unprocessed"] == pytest.approx(2.5, abs=0.01)
    assert max(sdr_db, key=sdr_db.get) == "Otofleet" and len(sdr_db) == 5
    inversions = tables["inverting clean mel frames"]
    assert inversions["stored phase"]["sdr_db"] > 10 > 0 > inversions["Griffin-Lim"]["sdr_db"]
    assert (tmp_path / "noise.png").exists()


def test_retraining_starts_from_the_current_model(mixing):
    candidate = retrain_denoiser(mixing, sorted((mixing / "noise").iterdir()), steps=1, held_out_examples=3)
    assert candidate.score == pytest.approx(candidate.current_score, abs=0.02)
    assert candidate.score != candidate.current_score


def test_only_a_denoiser_can_be_tuned(tmp_path):
    with pytest.raises(InputError, match="not a denoiser model"):
        training.Run(tmp_path, Plan(), shipped_model("classifier.onnx"))
    with pytest.raises(InputError, match="only the mask architecture"):
        training.Run(tmp_path, Plan(architecture="paper"), shipped_model("denoiser.onnx"))


def test_alarms_join_the_target_and_removing_one_is_penalised():
    pairs = np.tile(np.stack(sample_scene("fan"))[:, : (EXAMPLE_FRAMES + 1) * 160], (24, 1, 1))
    batch = make_batch(pairs, np.random.default_rng(0), torch.device("cpu"))
    alarmed = batch.alarm_mel.sum(dim=(0, 2)) > 0
    noises = batch.pairs[:, 1] - batch.pairs[:, 0]
    assert 0 < alarmed.sum() < 24 and np.ptp(noises, axis=0).max() < 1e-6
    for gain, penalty in ((1, 0), (0.5, 0.4), (0, 0.9)):
        terms = ReconstructionLoss().terms(torch.full_like(batch.noisy_mel, gain), batch)
        torch.testing.assert_close(terms["alarm"], penalty * alarmed.float())


@pytest.mark.parametrize("shape", [(64, 96), (96, 64)])
def test_muon_moves_a_matrix_as_torchs_does(shape):
    ours, theirs = (torch.full(shape, 0.5, requires_grad=True) for _ in range(2))
    optimisers = (
        Muon([ours], weight_decay=0.3),
        torch.optim.Muon([theirs], weight_decay=0.3, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in torch.randn(5, *shape, generator=torch.Generator().manual_seed(0)):
        ours.grad = theirs.grad = gradient
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - 0.5).norm()  # theirs rounds to bfloat16
