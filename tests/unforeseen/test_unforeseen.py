import json
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from photo_samples import write_model, write_photo
from PIL import Image
from saved_plots import saved_plots
from support import CLASSES, ROOT

import idadv
from idadv.models.classifier import Classifier
from idadv.reports.document import Picture
from idadv.stats import wilson
from idadv.studies import report as comparison
from idadv.studies import ua2
from idadv.studies.ua2 import ua2_correlations, ua2_records
from idadv.unforeseen import output as saved
from idadv.unforeseen import report as page
from idadv.unforeseen import work
from idadv.unforeseen.attacks import ATTACKS, CORE

# The model says which of red and blue is brighter. A radius of e / 255 overturns a lead of less than 2 e.
LEADS = {"red": (2, 6, 12, 40), "blue": (-4, 30)}

ATTACK = """
import config
from attacks.attacks import AttackInstance

class Swap(AttackInstance):
    def generate_attack(self, batch):
        assert (self.args.epsilon, config.device) == (0.2, "cpu")
        return batch[0].flip(1) * self.args.swap_gain if self.args.num_steps else batch[0]

def get_attack(model, args):
    return Swap(model, args)
"""
DATASET = """
import torch

def get_test_dataset(args):
    return [(torch.tensor([red, 0, 0.5]).view(3, 1, 1).expand(3, 16, 24), 0) for red in (0.2, 0.4, 0.6)]
"""
RELATIVE_DATASET = """
import importlib
from .images import get_test_dataset as images

def get_test_dataset(args):
    assert args.attack == "wood"
    importlib.import_module(f".{args.architecture}", __package__).get_model(args)
    return images(args)
"""
MODEL = """
import torch
from models.toy.toy_config import mean

class Mean(torch.nn.Module):
    def forward(self, images):
        return images.mean((2, 3))

def get_model(args):
    assert args.weights == "none.pt"
    return Mean()
"""


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    """They are most of a small run's time."""
    if "page" not in request.node.name:
        monkeypatch.setattr(page, "accuracy_plot", lambda attacks: "a plot")
        monkeypatch.setattr(saved, "spectra_plot", lambda spectra, images: None)
        monkeypatch.setattr(comparison, "nearness_plot", lambda *_: Picture(b"", ""))


@pytest.fixture
def colours(workspace):
    """The flags for a known model and photos."""
    for name, leads in LEADS.items():
        for number, lead in enumerate(leads):
            colour = (120 + lead, 0, 120) if name == "red" else (120, 0, 120 + lead)
            write_photo(Path("photos", name, f"{number}.png"), colour, (40, 36))
    return "--model", write_model(workspace.parent), "--data", "photos", "--size", 32


def results(found):
    return Path(found["path"], "results.jsonl").read_text()


def logged(path="log.txt"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def attacked_batches(monkeypatch):
    done, real = [], work.attack_and_score

    def counted(method, *arguments, **options):
        done.append(method.name)
        return real(method, *arguments, **options)

    monkeypatch.setattr(work, "attack_and_score", counted)
    return done


@pytest.mark.parametrize(("level", "right"), [("low", 4), ("medium", 3), ("high", 2)])
def test_accuracy_is_what_the_radius_allows(cli, colours, level, right):
    found = cli("unforeseen", *colours, "--attack", "fgsm", "--epsilon", level, "--json").json
    (attack,) = found["attacks"]
    assert (found["clean_accuracy"], attack["accuracy_unoptimised"], attack["accuracy"]) == (5 / 6, 5 / 6, right / 6)
    assert (attack["interval"], found["ua2"]) == (list(wilson(right, 6)), None)


def test_the_default_is_ua2_on_one_page_with_all_that_can_be_saved(cli, colours, monkeypatch, check_pages):
    plot = saved.spectra_plot
    monkeypatch.setattr(saved, "spectra_plot", lambda each, n: plot({"wood": each["wood"]}, n))  # panels are slow
    typed = ("unforeseen", *colours, "--num_steps", 2, "--save", ",".join(saved.SAVES), "--size", 16)
    found = cli(*typed, "--json").json
    assert [attack["name"] for attack in found["attacks"]] == list(CORE)
    assert found["ua2"] == pytest.approx(np.mean([attack["accuracy"] for attack in found["attacks"]]))
    assert found["ua2_interval"] == pytest.approx(wilson(6 * found["ua2"], 6))
    assert found["rescaled"] and not found["ua2_comparable"] and found["ua2_published"] is None
    text, folder = cli(*typed), Path(found["path"])
    assert "already finished" in text.err and "UA2" in text.out and "rescaled" in text.out
    html = Path(found["report"]).read_text()
    assert html.count("<img") == 8 + 2 and "not comparable with published" in html
    check_pages(found["report"])

    lines = [line for line in map(json.loads, results(found).splitlines()) if line["attack"] == "jpeg"]
    wrong = [line for line in lines if line["predicted"] != line["label"]]
    names = [f"{number:03}_{line['label']}_{line['predicted']}.png" for number, line in enumerate(wrong, 1)]
    assert sorted(path.name for path in (folder / "humanstudy" / "jpeg").iterdir()) == names != []
    sizes = [Image.open(folder / name).size for name in ("attacked_samples/wood-medium.png", "levels/wood.png")]
    assert sizes == [(3 * 18 - 2, 2 * 18 - 2), (4 * 18 - 2, 4 * 18 - 2)]
    changes = np.load(folder / "fourier_analysis" / "wood.npy")
    assert changes.shape == (6, 3, 16, 16) and changes.min() < changes.max() == 0  # wood only darkens
    assert len(found["saved"]) == 6

    accuracies, spectrum = saved_plots(found["report"]).values()
    drawn = [(row["attack"], row["accuracy"], [row["interval.low"], row["interval.high"]]) for row in accuracies]
    assert drawn == [(each["name"], each["accuracy"], each["interval"]) for each in found["attacks"]]
    (constant,) = (row["log_magnitude"] for row in spectrum if row["frequency_x"] == row["frequency_y"] == 0)
    sums = np.abs(changes.astype(float).sum((2, 3)))
    assert (len(spectrum), constant) == (16 * 16, pytest.approx(np.log(sums.clip(1e-6)).mean(), abs=1e-3))


def test_stopped_work_shards_and_a_smaller_sample_repeat_no_batch(cli, colours, attacked_batches, monkeypatch):
    typed = ("unforeseen", *colours, "--attack", "gabor,mix", "--num-steps", 2, "--eval-batch-size", 2, "--json")
    whole = results(cli(*typed, "--workspace", "other").json)
    assert len(attacked_batches) == 9
    attacked_batches.clear()
    assert cli(*typed, "--shard", "1/2").json == {"shard": "1/2"} and 4 <= len(attacked_batches) <= 5
    with monkeypatch.context() as patch:
        counted = work.attack_and_score

        def stopped(*arguments, **options):
            if len(attacked_batches) == 7:
                raise KeyboardInterrupt
            return counted(*arguments, **options)

        patch.setattr(work, "attack_and_score", stopped)
        assert cli(*typed).code == 130
    assert results(cli(*typed).json) == whole
    assert [each["images"] for each in cli(*typed, "--n", 4, "--n-others", 2).json["attacks"]] == [4, 2]
    assert len(attacked_batches) == 9
    assert results(cli(*typed, "--force").json) == whole and len(attacked_batches) == 18


def test_only_a_revised_attacks_kept_work_is_done_again(cli, colours, attacked_batches, monkeypatch):
    revised = ["kaleidoscope", "wood", "edge", "texture"]
    typed = ("unforeseen", *colours, "--attack", ",".join(["pixel", *revised]), "--num-steps", 0)
    with monkeypatch.context() as patch:
        for name in revised:
            patch.setattr(ATTACKS[name], "revision", 0)
        cli(*typed)
    cli(*typed)
    assert attacked_batches == ["none", "pixel", *revised, *revised]


def test_a_human_study_keeps_pictures_only_until_it_has_enough(cli, colours, monkeypatch):
    monkeypatch.setattr(work, "SHOWN_IMAGES", 1)
    for module in (work, saved):
        monkeypatch.setattr(module, "HUMAN_STUDY_IMAGES", 2)
    monkeypatch.setattr(saved, "SHOWN_IMAGES", 1)
    typed = ("unforeseen", *colours, "--attack", "fgsm", "--epsilon", "0.3", "--eval-batch-size", 1, "--json")
    cli(*typed)
    assert len(list(Path(cli(*typed, "--save", " HumanStudy").json["path"]).glob("humanstudy/fgsm/*"))) == 2
    parts = sorted(Path("runs").glob("attacked/*/fgsm-*/*.npz"))
    assert ["change" in np.load(path) for path in parts] == [True, True, False, False, False, False]


def test_the_originals_command_runs_its_plug_ins_and_writes_its_log(cli, workspace):
    config = "mean, std = (0, 0, 0.2), (1, 1, 1)\ndefault_epsilons = {'swap': [0.1, 0.2, 0.3]}"
    files = {
        "attacks/swap": ATTACK,
        "models/toy/toy": DATASET,
        "models/toy/net": MODEL,
        "models/toy/toy_config": config,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{name}.py").write_text(text)
    before = {name: sys.modules.get(name) for name in ("config", "attacks", "models")}
    typed = "--architecture net --weights none.pt --dataset toy --attack swap --swap_gain=1 --num_steps 3 --device cpu"
    typed += " --check_loss_reduction --experiment_name first --num_workers 0 --no-cuda_autotune --seed 0 --json"
    found = cli("unforeseen", *typed.split()).json
    # Red must pass blue less its mean: 0.3 when clean, and 0.5 - 0.2 < red once the two are swapped.
    assert (found["clean_accuracy"], found["attacks"][0]["accuracy_unoptimised"]) == (2 / 3, 2 / 3)
    (line,) = logged()
    expected = {"accuracy": 1, "loss_reduction": 2 / 3, "epsilon": 0.2, "distortion_level": "medium", "seed": 0}
    expected |= {
        "attack": "swap",
        "swap_gain": 1,
        "experiment_name": "first",
        "eval_batch_size": 10,
        "pixel_size": None,
    }
    assert line.items() >= expected.items() and line["time"] >= 0
    losses = [np.log(np.exp([0.5, 0, red - 0.2]).sum()) - 0.5 for red in (0.2, 0.4, 0.6)]
    assert line["avg_loss"] == pytest.approx(np.mean(losses))
    assert {name: sys.modules.get(name) for name in before} == before


def test_plug_ins_import_relatively_and_one_with_a_built_in_name_gets_that_names_settings(cli, workspace):
    files = {
        "attacks/wood.py": ATTACK,
        "models/toy/toy.py": RELATIVE_DATASET,
        "models/toy/images.py": DATASET,
        "models/toy/net.py": MODEL,
        "models/toy/toy_config.py": "mean = (0, 0, 0.2)\ndefault_epsilons = {'wood': [0.1, 0.2, 0.3]}",
        "a.conf": "[wood]\nswap_gain = 1\nnum_steps = 3",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    typed = "--architecture net --weights none.pt --dataset toy --attack attacks/wood.py --attack_config a.conf"
    done = cli("unforeseen", *typed.split(), "--norm", "inf", "--device", "cpu", "--json")
    (attack,) = done.json["attacks"]
    assert (attack["name"], attack["epsilon"], attack["num_steps"], attack["accuracy"]) == ("own-wood", 0.2, 3, 1)
    assert attack["parameters"] == {"swap_gain": 1, "norm": "Infinity"} and "has no --norm" in done.err


def test_the_originals_weights_fit_timms_network_on_cifar_where_it_looks_for_it(cli, workspace):
    import timm

    network = timm.create_model("test_convnext", num_classes=10)
    torch.nn.init.zeros_(network.head.fc.weight)
    network.head.fc.bias.data = torch.eye(10)[3]
    torch.save({"model": {f"module.model.{key}": value for key, value in network.state_dict().items()}}, "w.pt")
    Path("datasets/cifar10/cifar-10-batches-py").mkdir(parents=True)
    batch = {"data": np.zeros((4, 3072), np.uint8), "labels": [3, 3, 3, 1]}
    Path("datasets/cifar10/cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(batch, 4))
    typed = "--architecture test_convnext --weights w.pt --dataset cifar10 --attack none,fgsm --log logs/a.jsonl"
    done = cli("unforeseen", *typed.split())
    assert [(line["attack"], line["accuracy"]) for line in logged("logs/a.jsonl")] == [("none", 0.75), ("fgsm", 0.75)]
    assert "94.7%" in done.out and "no gradient" in done.out and "fgsm (4)" in done.out
    assert (
        "does not fit timm's resnet18" in cli("unforeseen", *typed.replace("test_convnext", "resnet18").split()).refusal
    )


def test_a_batch_file_from_windows_is_the_same_and_resumes(cli, colours, attacked_batches):
    Path("a.conf").write_text("[wood]\nwood_num_rings = 2\nnum_steps = 1\n")
    common = {"model": colours[1], "data": "photos", "size": 32, "attack_config": "a.conf", "seed": 123}
    lines = [
        common | {"attack": "wood", "num_batches": 2, "eval_batch_size": 2},
        common | {"attack": "fgsm", "epsilon": 0.1},
    ]
    Path("clean.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    untidy = [{f"{key} ": f" {value}" for key, value in line.items()} | {"step_size": "None"} for line in lines]
    text = "".join(f"\n  {json.dumps(line)}\t \n" for line in untidy)
    Path("windows.jsonl").write_text(text, encoding="utf-16", newline="\r\n")

    (second,) = idadv.run_experiment_file("windows.jsonl", 1)
    found = cli("unforeseen-batch", "windows.jsonl", "--json").json["experiments"]
    batches = len(attacked_batches)
    assert idadv.run_experiment_file("clean.jsonl") == found and found[1] == second
    assert (len(attacked_batches), batches) == (6, 6)
    facts = [(line["attack"], line["images"], line["epsilon"], line["wood_num_rings"]) for line in logged()]
    assert facts == [("fgsm", 6, 0.1, None), ("wood", 4, 0.05, 2)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{'attack': 'wood'}", "not a JSON object"),
        ('{"attack": "wod"}', "nearest is wood"),
        ('{"num_batchs": 1}', "nearest is --num_batches"),
        ('{"seed": "many"}', "seed cannot be 'many'"),
        ('{"seed": -1}', "--seed is -1"),
        ('{"n": 0}', "--n is 0"),
        ('{"n": 2, "num_batches": 1}', "drop one"),
        ('{"save": "movie"}', "--save is 'movie'"),
        ('{"device": "abacus"}', "no device"),
        ('{"shard": "2"}', "shard"),
        ('{"log": "."}', "is a folder"),
        ('{"weights": "w.pt"}', "needs --architecture"),
        ('{"attack": "hsv", "hsv_kernel_size": 4}', "should be odd"),
    ],
)
def test_a_mistake_in_a_batch_file_is_named_before_any_work(cli, workspace, line, expected):
    Path("b.jsonl").write_text('{"attack": "wood"}\n\n' + line)
    assert re.search(f"line 3: .*{expected}", cli("unforeseen-batch", "b.jsonl").refusal)
    assert not workspace.exists()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("--n 0", "--n is 0"),
        ("--n 2 --num-batches 1", "drop one"),
        ("--epsilon strong", "low, medium, high or a number"),
        ("--epsilon 0.1", "give one --attack"),
        ("--attack wood --num-steps -1", "num_steps cannot be -1"),
        ("--wood_rings 3", "nearest is --wood_num_rings"),
        ("--wood_num_rings", "lacks its value"),
        ("stray", "extra argument"),
        ("--save movie", "--save is 'movie'"),
        ("--device abacus", "no device"),
        ("--attack-config none.conf", "no file none.conf"),
        ("--log photos", "is a folder"),
        ("--size 8", "need 16"),
        ("--weights w.pt", "needs --architecture"),
        ("--attack fgsm --shard 5/9", "2 batches for 9 shards"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, colours, workspace, typed, expected):
    assert re.search(expected, cli("unforeseen", *colours, *typed.split()).refusal)
    assert not workspace.exists()


def test_an_attack_of_ones_own_is_one_function_and_does_not_grade_itself(cli, colours):
    found = cli("unforeseen", *colours, "--attack", f"{ROOT}/examples/own_attack.py:tint", "--epsilon", "low", "--json")
    (attack,) = found.json["attacks"]
    assert (attack["name"], attack["num_steps"], attack["accuracy"], attack["comparable"]) == ("tint", 20, 2 / 6, False)
    Path("bad.py").write_text("def wood(latent, images):\n    return (images + latent)[:, :, ::2]\n")
    typed = ("unforeseen", *colours, "--attack", "bad.py:wood", "--num-steps", 0)
    assert "give --epsilon a number" in cli(*typed).refusal
    assert "own-wood failed (ValueError: it made (6, 3, 16, 32)" in cli(*typed, "--epsilon", 1).refusal


class Brightest(torch.nn.Module):
    def forward(self, images):
        return 10 * torch.nn.functional.pad(images.mean((2, 3)), (0, 1))


class Held(SimpleNamespace):
    def __len__(self):
        return len(self.labels)

    def read(self, indices):
        return np.broadcast_to(np.array(self.colours, np.uint8)[indices, None, None], (len(indices), 16, 20, 3))


def test_any_classifier_meets_any_images_that_hold_only_some_of_its_classes(workspace):
    images = Held(classes=["blue", "red"], labels=np.array([0, 1, 1]), colours=[(0, 0, 99), (99, 0, 0), (99, 0, 95)])
    found = idadv.measure_unforeseen(Classifier(Brightest(), ["red", "green", "blue", "black"]), images, attack="fgsm")
    assert (found["size"], found["clean_accuracy"], found["attacks"][0]["accuracy"]) == ([16, 20], 1, 2 / 3)
    with pytest.raises(idadv.IdadvError, match=r"outside \[0, 1\]"):
        idadv.measure_unforeseen(Brightest(), [(-torch.ones(3, 16, 16), 0)])


def test_autoattack_finds_what_the_radius_allows(workspace):
    pytest.importorskip("pyautoattack")
    dataset = [(torch.tensor([0.52, 0, 0.5]).view(3, 1, 1).expand(3, 16, 16), 0)]
    model = torch.nn.Sequential(torch.nn.BatchNorm2d(3), Brightest())  # so that it asks for the faster copy
    found = idadv.measure_unforeseen(model, dataset, attack="autoattack", save="fourier_analysis")
    assert (found["clean_accuracy"], found["attacks"][0]["accuracy"]) == (1, 0)
    assert abs(np.load(Path(found["path"], "fourier_analysis", "autoattack.npy"))).max() == pytest.approx(4 / 255, 1e-3)


def test_imagenet_folders_keep_the_models_own_indices_and_are_cropped_as_published(cli, workspace):
    Path("m.py").write_text(
        "import torch\nclass M(torch.nn.Module):\n"
        "    def forward(self, images):\n        return images.amin((1, 2, 3))[:, None] * (torch.arange(1000) == 207)\n"
    )
    framed = Image.new("RGB", (256, 256))
    framed.paste("white", (16, 16, 240, 240))
    Path("val/n02099601").mkdir(parents=True)
    framed.convert("L").save("val/n02099601/grey.JPEG", "PNG")
    found = cli("unforeseen", "--model", "m.py:M", "--data", "val", "--attack", "none", "--json").json
    assert (json.loads(results(found))["label"], found["clean_accuracy"], found["clean_published"]) == (207, 1, 0.761)


def test_a_trained_model_is_measured_in_its_distribution_and_in_a_study(cli, tiny, tiny_set, tiny_model):
    typed = ("unforeseen", "--model", tiny_model.folder, "--attack", "none", "--json")
    own = cli(*typed, "--n", 12).json
    assert own["in_distribution"] and own["clean_accuracy"] == idadv.evaluate_model(tiny_model, n=12)["accuracy"]
    assert "render.size" in cli(*typed, "--data", tiny_set.path, "--n", 2, "--size", 24).json["caveat"]

    study = tiny.with_name("ua2.toml")
    lines = [f'config = "{tiny.name}"', f"classes = {list(CLASSES)}", "images = 900", 'architectures = "resnet18"']
    study.write_text("\n".join([*lines, "starts = 1", "test_images = 2", "unforeseen = { n = 2, num_steps = 0 }"]))
    found = idadv.run_study(study)
    (record,), (rates,) = found.summary["ua2"], found.summary["rates"]
    assert record["ua2"] == idadv.measure_unforeseen(tiny_model, n=2, num_steps=0)["ua2"]
    assert record["attack_rates"] == {
        "camera": {"rate": rates["confirmed_rate"], "interval": rates["confirmed_interval"]}
    }
    assert "Camera attack rate" in found.report.read_text() and (found.path / "ua2.csv").exists()


def test_ua2_is_pooled_over_seeds_and_ranked_against_each_spaces_first_strategy():
    def measured(ua2):
        scores = {"clean_accuracy": 1, "ua2": ua2, "ua2_interval": [ua2 - 0.1, ua2 + 0.1], "ua2_unoptimised": 0.9}
        return scores | {"images": 9, "ua2_comparable": False, "attacks": [{"name": "wood", "accuracy": ua2}]}

    def rate(model, space, value, starts=5):
        found = {"confirmed_rate": value, "confirmed_interval": [value - 0.1, value + 0.1]} if starts else {}
        return {"model": model, "space": space, "starts": starts} | found

    seeds = {"a": [measured(0.1), measured(0.3)], "b": [measured(0.4)], "c": [measured(0.5)]}
    rates = [
        rate(model, "camera", value) for model, value in zip("abcabc", (0.8, 0.5, 0.2, 0.1, 0.2, 0.3), strict=True)
    ]
    records = ua2_records(seeds, rates + [rate(model, "light", None, starts=0) for model in seeds])
    camera, light = found = ua2_correlations(records)
    assert (records[0]["ua2"], camera["spearman"], camera["p_value"]) == pytest.approx((0.2, -1, 2 / 6))
    assert (light["models"], light["spearman"]) == (0, None)
    table, _, _, plots = ua2.ua2_section(records, found).parts
    assert table.rows[0][-2:] == ["80% (70-90)", "none"] and len(plots.pictures) == 1
    mark = plots.pictures[0].numbers[0]
    assert (mark["ua2"], mark["confirmed_rate"], *mark["confirmed_interval"]) == pytest.approx((0.2, 0.8, 0.7, 0.9))


@pytest.mark.parametrize(
    ("rates", "arm"),
    [((0.5,), 0), ((0.5, 0.5, 0.5), 0), ((0.45, 0.5, 0.55), 4.3027 * 0.05 / 3**0.5), ((0.3, 0.7), 12.706 * 0.2)],
)
def test_seeds_that_disagree_widen_ua2s_interval_by_students_t(rates, arm):
    same = {"clean_accuracy": 1, "ua2_unoptimised": 1, "images": 9, "ua2_comparable": False, "attacks": []}
    (record,) = ua2_records({"a": [same | {"ua2": e, "ua2_interval": [e - 0.1, e + 0.2]} for e in rates]}, [])
    expected = np.clip([0.5 - np.hypot(arm, 0.1), 0.5 + np.hypot(arm, 0.2)], 0, 1)
    assert record["ua2_interval"] == pytest.approx(expected, abs=1e-4)


def test_the_benchmark_times_the_published_number_of_steps(cli, colours):
    typed = ("bench", "unforeseen", *colours[:2], "--size", 32, "--attack", "pixel,fgsm", "--steps", 2, "--json")
    found = cli(*typed).json
    assert [(each["name"], each["num_steps"]) for each in found["attacks"]] == [("pixel", 60), ("fgsm", 1)]
    assert all(0 <= each["share_outside"] <= 1 for each in found["attacks"])
