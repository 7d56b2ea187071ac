import inspect
import re
import runpy

import click
import pytest
from support import ROOT, python_process

import idadv
from idadv.cli import cli as root_command

WORKFLOWS = {
    "demo": idadv.run_demo,
    "doctor": idadv.check_setup,
    "meshes": idadv.check_meshes,
    "render": idadv.render_set,
    "merge": idadv.merge_shards,
    "train": idadv.train_model,
    "eval": idadv.evaluate_model,
    "search": idadv.search_scenes,
    "churchwindow": idadv.plot_church_window,
    "replay": idadv.replay_run,
    "report": idadv.write_report,
    "uniform": idadv.search_uniform,
    "uniform-sweep": idadv.sweep_uniform,
    "study": idadv.run_study,
    "harden": idadv.harden_model,
    "transfer": idadv.measure_transfer,
    "trojan implant": idadv.implant_trojans,
    "trojan attribute": idadv.score_attribution,
    "trojan search": idadv.search_trojans,
    "trojan synthesize": idadv.synthesize_triggers,
    "trojan judge": idadv.judge_syntheses,
    "trojan survey": idadv.survey_syntheses,
    "trojan blind": idadv.blind_trojans,
    "snafue": idadv.run_snafue,
    "trojan bench": idadv.bench_trojans,
    "unforeseen": idadv.measure_unforeseen,
    "unforeseen-batch": idadv.run_experiment_file,
    "bench unforeseen": idadv.bench_unforeseen,
    "bench view": idadv.bench_view,
    "bench render": idadv.bench_render,
    "bench search": idadv.bench_search,
    "bench train": idadv.bench_train,
}


def commands(group=root_command, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if isinstance(command, click.Group) else [(prefix + name, command)]


@pytest.mark.parametrize(
    ("name", "command"), list(commands()), ids=lambda value: value if isinstance(value, str) else ""
)
def test_a_command_has_the_arguments_and_defaults_of_its_function(name, command):
    parameters = inspect.signature(WORKFLOWS[name]).parameters
    others = (idadv.search_frames, idadv.search_views) if name == "search" else ()
    arguments = {*parameters, *(each for function in others for each in inspect.signature(function).parameters)}
    assert {option.name for option in command.params} - {"as_json", "target"} == arguments - {"target"}
    for option in (option for option in command.params if option.name in parameters):
        if getattr(option, "show_default", None) and parameters[option.name].default is not inspect.Parameter.empty:
            assert option.default == parameters[option.name].default


def test_ctrl_c_that_a_library_wraps_in_its_own_error_is_still_a_stop(cli, monkeypatch):
    def wrapping(**given):
        try:
            raise RuntimeError("dr.if_stmt(): encountered an exception") from KeyboardInterrupt()
        except RuntimeError as error:
            raise idadv.IdadvError("The model fails") from error

    monkeypatch.setattr(idadv, "check_setup", wrapping, raising=False)
    done = cli("doctor")
    assert (done.code, done.refusal) == (130, "idadv: Stopped; type the same command to go on.")


def test_help_imports_nothing_heavy():
    code = "import sys, idadv.cli; print({'numpy', 'torch', 'mitsuba', 'h5py', 'pydantic', 'rich'} & set(sys.modules))"
    assert python_process(code) == "set()\n"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("render --n 0", "--n is 0"),
        ("render --n many", "not a valid integer"),
        ("render", "Missing option '--n'"),
        ("render --n 5 --meshes nowhere", "nowhere"),
        ("render --n 5 --size 99999", "nearest valid value is 2048"),
        ("render --n 5 --preset fast", "use paper or quick"),
        ("render --n 5 --quality top", "'best'"),
        ("render --n 5 --backend metal", "no backend 'metal'"),
        ("render --n 5 --split test", "use train, seen or unseen"),
        ("render --n 5 --seed -1", "--seed"),
        ("render --n 5 --shard 2/2", "from 0"),
        ("render --n 5 --config none.toml", "no configuration file"),
        ("render --n 5 --out .", "is a folder"),
        ("train --arch resnet81", "no architecture 'resnet81'.*resnet18"),
        ("train --arch vit", "idadv render"),
        ("eval", "idadv train"),
        ("search --arch resnet81", "no architecture"),
        ("search --space sky", "use camera, light or both"),
        ("search --starts 0", "--starts is 0"),
        ("search --strategy luck", "use one of cma, .*random"),
        ("search --vote 0", "--vote is 0"),
        ("search --space frames", "give --data"),
        ("search --space camera --data here", "no use for --data"),
        ("search --space view --data . --meshes here", "no use for --meshes"),
        ("harden", "idadv train"),
        ("harden --n 1", "--n is 1"),
        ("study none.toml", "no study file"),
        ("search --model runs/nothing/here", "no model at"),
        ("churchwindow", "idadv search"),
        ("churchwindow --extent 0", "--extent"),
        ("churchwindow --step 1e-9", "--step"),
        ("replay nowhere", "no search at"),
        ("meshes nowhere", "nowhere"),
        ("merge a.h5 --out b.h5", "no shard at"),
        ("paint", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, workspace, typed, expected):
    done = cli(*typed.split())
    assert re.search(expected, done.refusal)
    assert (done.out, done.err.count("\n"), list(workspace.parent.iterdir())) == ("", 1, [])


def test_a_set_and_a_model_whose_classes_differ_get_one_line(cli, tiny_model, tiny, tmp_path):
    other = idadv.render_set(6, config=tiny, classes=["bed", "car", "chair"], workspace=tmp_path)
    refusal = cli("eval", "--model", tiny_model.folder, "--data", other.path).refusal
    assert "'knife' (only the model's), 'bed' (not the model's)" in refusal
    assert "classes" in cli("search", "--model", tiny_model.folder, "--classes", "bed,car").refusal


def test_doctor_gives_a_remedy_for_all_that_is_missing(cli):
    found = cli("doctor", "--json").json
    assert {"cuda backend", "llvm backend", "OptiX", "GPU for PyTorch"} <= {check["name"] for check in found["checks"]}
    assert all(check["ok"] or check["remedy"] for check in found["checks"])


def test_the_readmes_example_runs(workspace, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(example.splitlines()) <= 10
    smaller, changes = re.subn(r"30_000|(?<=starts=)100", lambda found: "300" if "_" in found[0] else "4", example)
    names = {}
    exec(smaller, names)
    assert (changes, names["run"].summary["starts"]) == (2, 4)
    assert str(names["run"].report) in capsys.readouterr().out


def test_the_example_of_a_target_of_ones_own_runs(workspace):
    path = ROOT / "examples" / "own_target.py"
    assert len(path.read_text().splitlines()) < 20
    summary = runpy.run_path(str(path))["run"].summary
    assert summary["confirmed_rate"] > 0.8 > 0.3 > summary["random"]["confirmed_rate"]
