"""The public surface as plain data, and what a later one may not do to it."""

import ast
import inspect
import textwrap

import click
import pydantic

EMPTY = inspect.Parameter.empty


def parameters_of(function):
    return [
        {"name": each.name, "kind": each.kind.name} | ({} if each.default is EMPTY else {"default": repr(each.default)})
        for each in inspect.signature(function).parameters.values()
    ]


def members_of(cls):
    """A method's parameters, and None for any other attribute. What PyTorch or pydantic adds is not ours to hold."""
    members = {}
    for base in (base for base in reversed(cls.__mro__) if base.__module__.startswith("idadv")):
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base))))
        stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        members |= dict.fromkeys(node.attr for node in stored if ast.unparse(node.value) == "self")
        members |= dict.fromkeys(inspect.get_annotations(base))
        members |= {
            name: parameters_of(each) if inspect.isfunction(each) else None for name, each in vars(base).items()
        }
    held = {"__len__", "__getitem__"} | (set() if is_protocol(cls) else {"__init__"})
    theirs = vars(pydantic.BaseModel) if issubclass(cls, pydantic.BaseModel) else ()
    public = {name for name in members if name in held or not (name.startswith("_") or name in theirs)}
    return {name: members[name] for name in sorted(public)}


def is_protocol(cls):
    return getattr(cls, "_is_protocol", False)


def describe(thing):
    return {"members": members_of(thing)} if inspect.isclass(thing) else {"parameters": parameters_of(thing)}


def commands_of(command, path="idadv"):
    """By flag, or by an argument's place."""
    context, inputs, places = click.Context(command), {}, 0
    for each in command.get_params(context):
        info = each.to_info_dict()
        facts = {name: info[name] for name in ("required", "multiple", "nargs")}
        facts |= {"flag": bool(info.get("is_flag")), "type": each.type.name.removesuffix(" range")}
        facts["default"] = info["default"] if isinstance(info["default"], str | int | float) else None
        facts["choices"] = list(getattr(each.type, "choices", ()))
        places += isinstance(each, click.Argument)
        names = [f"argument {places}"] if isinstance(each, click.Argument) else each.opts + each.secondary_opts
        said = {name: value for name, value in facts.items() if value or type(value) in (int, float)}
        inputs |= dict.fromkeys(names, said)
    found = {path: inputs}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        found |= commands_of(command.get_command(context, name), f"{path} {name}")
    return found


def broken_calls(old, new):
    """Why some call that `old` took would now fail or mean something else."""
    now = {each["name"]: (place, each) for place, each in enumerate(new)}
    for place, was in enumerate(old):
        name = was["name"]
        if name not in now:
            yield f"{name} is gone"
            continue
        new_place, each = now.pop(name)
        if each["kind"] != was["kind"] and (was["kind"], each["kind"]) != ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {each['kind']}"
        elif was["kind"].startswith("POSITIONAL") and new_place != place:
            yield f"{name} has moved"
        if "default" in was and each.get("default") != was["default"]:
            yield f"{name} had the default {was['default']}"
    for name, (_, each) in now.items():
        if "default" not in each and not each["kind"].startswith("VAR"):
            yield f"{name} is new and required"


def broken_uses(old, thing):
    new = describe(thing)
    if "parameters" in old:
        yield from broken_calls(old["parameters"], parameters_of(thing))
        return
    for name, was in old["members"].items():
        if name not in new["members"]:
            yield f"{name} is gone"
        elif (was is None) != ((now := new["members"][name]) is None):
            yield f"{name} was {'no' if was is None else 'a'} method"
        elif was is not None:
            yield from (f"{name}: {reason}" for reason in broken_calls(was, now))
    if is_protocol(thing):
        yield from (f"{name} is new, and users' classes lack it" for name in new["members"] - old["members"].keys())


def broken_command_lines(old, new):
    for name, was in old.items():
        if (now := new.get(name)) is None:
            yield f"{name} is gone"
            continue
        yield from (f"{name} has another {key}" for key in ("flag", "nargs", "type") if now.get(key) != was.get(key))
        if "default" in was and now.get("default") != was["default"]:
            yield f"{name} had the default {was['default']!r}"
        if was.get("multiple") and not now.get("multiple"):
            yield f"{name} could be repeated"
        if "choices" in now and not set(now["choices"]) >= set(was.get("choices", [None])):
            yield f"{name} has fewer choices"
    for name, now in new.items():
        if now.get("required") and not old.get(name, {}).get("required"):
            yield f"{name} is now required"
