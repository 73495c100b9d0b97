"""Evaluates Thrax expressions and the functions that grammars define."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import pynini

from wfst_asr.grammar.rules import suggest
from wfst_asr.grammar.source import MAX_NESTING, Place
from wfst_asr.grammar.thrax import functions
from wfst_asr.grammar.thrax.machine import Machine, Misuse
from wfst_asr.grammar.thrax.signatures import check_arguments, check_kind

if TYPE_CHECKING:
    from wfst_asr.grammar.thrax.modules import Module
    from wfst_asr.grammar.thrax.syntax import Function, Node


class Scope(NamedTuple):
    module: Module
    variables: dict[str, Any]
    depth: int = 0
    optimizing: bool = False  # inside Optimize[], where Thrax also optimizes each step of a chain of compositions


def evaluate(node: Node, scope: Scope) -> Any:
    """Return the Machine, string or symbol table that `node` stands for."""
    try:
        if scope.depth > MAX_NESTING:
            raise Misuse(f"expressions and calls are more than {MAX_NESTING} deep; see that no function calls itself")
        inner = scope._replace(depth=scope.depth + 1)
        if node.kind == "text":
            return node.value
        if node.kind == "name":
            return _look_up(node.value, scope)
        if node.kind == "call":
            return _call(node, inner)
        if node.kind == "string":
            return _string(node, inner)
        return _operate(node, inner)
    except Misuse as error:
        raise Place(scope.module.source, node.offset).error(str(error)) from None
    except (pynini.FstOpError, pynini.FstArgError, pynini.FstBadWeightError):
        what = node.value if node.kind == "call" else "this operation"
        message = f"OpenFst refuses {what} on these FSTs; where one must be deterministic or functional, use Optimize"
        raise Place(scope.module.source, node.offset).error(message) from None


def _string(node: Node, scope: Scope) -> Machine:
    mode = evaluate(node.operands[0], scope) if node.operands else "byte"
    if node.operands:
        check_kind(mode, functions.Mode, "what follows the dot")
    scope.module.project.strings.append((node.value, Place(scope.module.source, node.offset)))
    return functions.string(node.value, mode)


def _operate(node: Node, scope: Scope) -> Machine:
    parts = [evaluate(operand, scope) for operand in node.operands]
    for part, operand in zip(parts, node.operands, strict=True):
        try:
            check_kind(part, Machine, "this")
        except Misuse as error:
            raise Place(scope.module.source, operand.offset).error(str(error)) from None
    match node.kind:
        case "weighted":
            return functions.weighted(parts[0], node.value)
        case "repeat":
            return functions.repeat(parts[0], *node.value)
        case "rewrite":
            return functions.rewrite(*parts)
        case "difference":
            return reduce(functions.difference, parts)
        case "compose":
            result = functions.compose(*parts[:2])
            for part in parts[2:]:
                result = functions.compose(functions.optimize(result) if scope.optimizing else result, part)
            return result
    return functions.join("union" if node.kind == "union" else "concat", parts)


def _resolve(name: str, module: Module) -> tuple[Module, str]:
    *aliases, last = name.split(".")
    for alias in aliases:
        if alias not in module.imports:
            raise Misuse(f"nothing is imported as {alias!r}{suggest(alias, module.imports)}; add the import")
        module = module.imports[alias]
    return module, last


def _look_up(name: str, scope: Scope) -> Any:
    if name in scope.variables:
        return scope.variables[name]
    module, last = _resolve(name, scope.module)
    if module.imported and last in module:
        return module[last]
    if last == name:
        raise Misuse(f"{name!r} is not defined in this function, which cannot see the file's rules; pass it in")
    raise Misuse(f"{module.source.path} does not export {last!r}{suggest(last, module)}; export it there")


def _call(node: Node, scope: Scope) -> Any:
    module, name = _resolve(node.value, scope.module)
    inner = scope._replace(optimizing=scope.optimizing or name == "Optimize")
    arguments = [evaluate(operand, inner) for operand in node.operands]
    if name in module.functions:
        return _run(module.functions[name], arguments, Scope(module, {}, scope.depth, scope.optimizing))
    if name != node.value or name not in module.built_in:
        known = [*module.functions, *module.built_in]
        raise Misuse(f"there is no function {node.value}{suggest(name, known)}; define it, or import its file")
    check_arguments(name, module.built_in[name], arguments)
    return module.built_in[name](*arguments)


def _run(function: Function, arguments: list[Any], scope: Scope) -> Any:
    if len(arguments) != len(function.parameters):
        usage = f"{function.name}[{', '.join(function.parameters)}]"
        raise Misuse(f"{function.name} cannot take {len(arguments)} arguments; write {usage}")
    scope.variables.update(zip(function.parameters, arguments, strict=True))
    for name, offset, body, _ in function.body:
        if name is None:
            return evaluate(body, scope)
        if name in scope.variables:
            raise Place(scope.module.source, offset).error(f"{name!r} is already defined; choose another name")
        scope.variables[name] = evaluate(body, scope)
    raise Place(scope.module.source, function.offset).error(f"{function.name} returns nothing; end it with `return`")
