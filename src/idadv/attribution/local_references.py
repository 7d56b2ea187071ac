"""The references of Local Path Integration, by two rounds of k-means on the network's representations."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from idadv.attribution.explained_model import PATHS, ExplainedModel
from idadv.attribution.layers import representations

MOST_CLUSTERS = 10
IMAGES_A_CLUSTER = 25

_clustered: WeakKeyDictionary[ExplainedModel, tuple[np.ndarray, np.ndarray, np.ndarray]] = WeakKeyDictionary()


def local_references(subject: ExplainedModel, images: Tensor) -> tuple[Tensor, Tensor]:
    """For each image, `PATHS` indices into the subject's references, and weights that sum to 1."""
    if subject not in _clustered:
        _clustered[subject] = cluster(representations(subject, subject.references).cpu().numpy())
    centres, chosen, weights = _clustered[subject]
    own = _distances(representations(subject, images).cpu().numpy(), centres).argmin(1)
    return torch.from_numpy(chosen[own]).to(images.device), torch.from_numpy(weights[own]).to(images)


def cluster(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The clusters' centres, and for each cluster the row nearest the centre of each part, and that part's share."""
    centres, labels = _k_means(features, int(np.clip(len(features) // IMAGES_A_CLUSTER, 1, MOST_CLUSTERS)))
    chosen, weights = [], []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        parts, part_of = _k_means(features[members], PATHS)
        # A cluster with too few images walks from some of them again, which keeps the budget equal.
        walks = np.arange(PATHS) % len(parts)
        chosen.append(members[_distances(parts, features[members]).argmin(1)][walks])
        weights.append((np.bincount(part_of, minlength=len(parts)) / len(members) / np.bincount(walks))[walks])
    return centres[np.unique(labels)], np.stack(chosen), np.stack(weights)


def _k_means(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    fitted = KMeans(min(count, len(features)), n_init=3, random_state=0).fit(features)
    return fitted.cluster_centers_, fitted.labels_


def _distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return torch.cdist(torch.from_numpy(rows), torch.from_numpy(others)).numpy()
