"""A role with logic: Python in the model's reply is parsed, never run, and readers hear of errors."""

import ast

from agentgraph.tasks.task import Task

description = "Answers with code, and has its Python checked for syntax errors."
prompt = (
    "You are a programmer. Where code is asked for, write it complete, with its imports, in one fenced "
    "block, and mind empty and boundary inputs. Otherwise think of the problem as a short program, "
    "trace it by hand and report what it gives."
)


def revise(task: Task, text: str) -> str:
    fenced = text.split("```")[1::2]
    blocks = [part.removeprefix("python\n") for part in fenced if part.startswith("python\n")]
    errors = [error for block in blocks if (error := _syntax_error(block))]
    return "\n".join([*errors, text])


def _syntax_error(code: str) -> str | None:
    try:
        ast.parse(f"if True:\n{code}" if code.startswith((" ", "\t")) else code)  # a bare function body
    except SyntaxError as error:
        return f"[Parser: the code below is not valid Python: {error.msg}.]"
    except (RecursionError, MemoryError, ValueError):
        return "[Parser: the code below could not be read.]"
    return None
