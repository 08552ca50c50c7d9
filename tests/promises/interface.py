"""The public Python names, commands and routes as plain data, and what would break a program that uses them.

Each entry has `accepts` (its arguments, flags or fields), `requires` (those of them that must be given),
`order` (those that can be given by position) and `returns` (the fields of a route's answers).
"""

import dataclasses
import importlib
import inspect

import click

from plugat_cli.main import cli

PUBLIC = ("plugat", "plugat.data", "plugat.guard", "plugat_attacks", "plugat_trainer")


def interface(openapi):
    return dict(sorted([*_python(), *_commands(cli, "plugat"), *_routes(openapi)]))


def breaks(released, current):
    for name, old in released.items():
        if (new := current.get(name)) is None:
            yield f"{name} is gone"
            continue
        for kind in ("accepts", "returns"):
            for lost in sorted(set(old.get(kind, ())) - set(new.get(kind, ()))):
                yield f"{name} no longer {kind} {lost}"
        for added in sorted(set(new.get("requires", ())) - set(old.get("requires", ()))):
            yield f"{name} now requires {added}"
        if new.get("order", [])[: len(order := old.get("order", []))] != order:
            yield f"{name} takes its arguments in another order"


def _entry(**lists):
    return {
        kind: values if kind == "order" else sorted(set(values)) for kind, values in lists.items() if values
    }


def _python():
    for package in map(importlib.import_module, PUBLIC):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            yield path, _signature(value)
            if inspect.isclass(value) and not issubclass(value, Exception):
                fields = (
                    [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
                )
                for member in {*fields, *dir(value)}:
                    if not member.startswith("_") or member == "__call__":
                        yield f"{path}.{member}", _signature(getattr(value, member, None))


def _signature(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return {}
    named = [
        p
        for p in inspect.signature(value).parameters.values()
        if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    return _entry(
        accepts=[p.name for p in named],
        requires=[p.name for p in named if p.default is p.empty],
        order=[p.name for p in named if p.kind is not p.KEYWORD_ONLY],
    )


def _commands(command, name):
    accepts = []
    for parameter in command.params:
        accepts += [
            *parameter.opts,
            *parameter.secondary_opts,
        ]
        accepts += [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
        accepts += [f"{parameter.opts[0]}={choice}" for choice in getattr(parameter.type, "choices", ())]
    yield (
        name,
        _entry(
            accepts=accepts,
            requires=[p.opts[0] for p in command.params if p.required],
            order=[p.name for p in command.params if isinstance(p, click.Argument)],
        ),
    )
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _routes(openapi):
    def resolve(schema):
        return openapi["components"]["schemas"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema

    def fields(schema, prefix=""):
        schema = resolve(schema)
        for name, inner in schema.get("properties", {}).items():
            yield prefix + name
            yield from fields(inner, f"{prefix}{name}.")
        for inner in [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]:
            if isinstance(inner, dict):
                yield from fields(inner, prefix)

    def schemas(message):
        return [media.get("schema", {}) for media in message.get("content", {}).values()]

    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            parameters, bodies = operation.get("parameters", []), schemas(operation.get("requestBody", {}))
            answers = [s for code, r in operation["responses"].items() if code[0] == "2" for s in schemas(r)]
            yield (
                f"{method.upper()} {path}",
                _entry(
                    accepts=[*(p["name"] for p in parameters), *(f for s in bodies for f in fields(s))],
                    requires=[
                        *(p["name"] for p in parameters if p.get("required")),
                        *(name for s in bodies for name in resolve(s).get("required", ())),
                    ],
                    returns=[name for s in answers for name in fields(s)],
                ),
            )
