"""Saving and resuming a run, as plain arrays and JSON. Nothing is pickled."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from otofleet.errors import InputError
from otofleet.files import replacing
from otofleet_trainer.denoiser.recipe import Recipe


def save_checkpoint(path: Path, recipe: Recipe, notes: dict[str, Any]) -> None:
    tensors = {f"recipe/{name}": tensor for name, tensor in recipe.state_dict().items()}
    for number, optimiser in enumerate(recipe.optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{number}/{index}/{name}": tensor for name, tensor in state.items()}
    arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        np.savez(scratch, notes=json.dumps(notes), **arrays)


def load_checkpoint(path: Path, recipe: Recipe) -> dict[str, Any]:
    """Restore `recipe` and return the notes that were saved with it."""
    weights = {}
    optimiser_states = [optimiser.state_dict() for optimiser in recipe.optimisers]
    try:
        with np.load(path) as file:
            notes: dict[str, Any] = json.loads(file["notes"].item())
            for key in file.files:
                match key.split("/"):
                    case ["recipe", name]:
                        weights[name] = torch.from_numpy(file[key])
                    case ["optimiser", number, index, name]:
                        state = optimiser_states[int(number)]["state"].setdefault(int(index), {})
                        state[name] = torch.from_numpy(file[key])
        recipe.load_state_dict(weights)
    except (ValueError, KeyError, IndexError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a checkpoint of this architecture and batch size") from error
    for optimiser, optimiser_state in zip(recipe.optimisers, optimiser_states, strict=True):
        optimiser.load_state_dict(optimiser_state)
    return notes
