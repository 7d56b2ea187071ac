"""Repairs of a model by more training, each judged beside plain extra training with the same renders and steps."""

from idadv.studies.repairs.run import harden_model

__all__ = ["harden_model"]
