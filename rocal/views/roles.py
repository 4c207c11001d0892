"""The roles of a program's outputs."""

from rocal.compiler import roles
from rocal.compiler.program import Program

Role = roles.Role


def find_roles(program: Program) -> list[Role]:
    return roles.find_roles(program.nodes, program.outputs)
