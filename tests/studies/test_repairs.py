import numpy as np

import idadv
from idadv.pipeline.inputs import Moved
from idadv.search.judge import lead
from idadv.studies.repairs import Repairer
from idadv.targets.scenes.run import restore_scenes


def test_each_repair_is_a_model_that_is_searched_afresh(cli, tiny_model, check_pages):
    options = ["--starts", 3, "--train-starts", 8, "--n", 64, "--epochs", 1, "--vote", 2, "--test-images", 12]
    found = cli("harden", "--model", tiny_model.folder, *options, "--json").json
    titles = ["plain extra training", "trained on failures", "trained near the boundary", "unrepaired", "vote of 2"]
    assert [row["model"] for row in found["rates"]] == [row["model"] for row in found["accuracy"]] == titles
    models = [idadv.read_checkpoint(row["path"]) for row in found["accuracy"]]
    assert len({model.digest for model in models}) == 4
    assert [len(model.history) - len(tiny_model.history) for model in models] == [1, 1, 1, 0, 0]
    assert "repaired" not in cli("eval", "--arch", "resnet18", "--n", 3).err
    check_pages(found["report"])


def test_a_repair_trains_on_what_it_says(tiny_model, tiny_run, tmp_path):
    target = restore_scenes(tiny_run, Moved())
    repairer = Repairer(tiny_model, None, tiny_run, target, 120, 1, 0)

    def margins(shots):
        images = repairer._images(shots, tmp_path / f"{len(list(tmp_path.iterdir()))}.npy")
        assert len(images) == 120
        return lead(target.classifier.logits(images.read(np.arange(120))), images.labels)

    failures, boundary = margins(repairer.failures), margins(repairer.near_boundary())
    assert (failures[:30] < 0).all()
    assert np.abs(boundary[:30]).max() < np.median(np.abs(boundary[30:]))
    np.testing.assert_allclose(failures[30:], boundary[30:], atol=1e-4)
