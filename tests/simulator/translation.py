"""Turns a preprocessed kernel into C++ for the host. Every line keeps its place.

An asm statement becomes a call of the interpreter, with its own text and order of operands.
"""

import re

_STRING = r'"(?:[^"\\]|\\.)*"'
_MARKER = re.compile(r'^# (\d+) (".*").*\n', re.MULTILINE)
_ASM = re.compile(r"\basm\s*(?:volatile\s*)?\(")
_TOKEN = re.compile(rf"^#.*|{_STRING}|[():]", re.MULTILINE)

_REWRITES = {
    r"extern __shared__ (?:__attribute__\S+ )?(\w+) (\w+)\[\];": (
        r"\1* const \2 = (\1*)sim::dynamic_memory();"
    ),
    r"\b__shared__\b": "static",
    r"__grid_constant__ (\w+)": r"\1&",
    r"__INTADDR__\(&\(\((\w+)\*\)0\)->(\w+)\)": r"__builtin_offsetof(\1, \2)",
}


def translate(source):
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source)
    parts, statements, done = [], [], 0
    while found := _ASM.search(source, done):
        text, outputs, inputs, end = _read_asm(source, found.end())
        call = "void()"
        if text.strip('" '):
            letters = [x.upper() for x, _ in outputs] + [x for x, _ in inputs]
            where = _place(source, found.start())
            call = _call(len(statements), outputs, inputs)
            statements.append(f'{{{text}, "{"".join(letters)}", {where}}}')
        lines = re.sub(r"(?m)^(?!# ).*", "", source[found.start() : end])
        parts += source[done : found.start()], call, lines
        done = end
    declaration = "namespace sim { struct Statement; static Statement& statement(int); }\n"
    table = (
        f"static sim::Statement statements[] = {{{', '.join(statements)}}};\n"
        "sim::Statement& sim::statement(int i) { return statements[i]; }\n"
    )
    return "".join([declaration, *parts, source[done:], table if statements else ""])


def _read_asm(source, start):
    """Its text as C++ literals, its outputs and inputs as (constraint, expression), and its end."""
    text, operands, section, depth = [], {1: [], 2: []}, 0, 0
    for token in _TOKEN.finditer(source, start):
        sign = token[0][0]
        if sign == ")" and depth == 0:
            return " ".join(text), operands[1], operands[2], token.end()
        depth += (sign == "(") - (sign == ")")
        if depth == 0 and sign == ":":
            section += 1
        elif depth == 0 and sign == '"':
            letter = token[0][-2]
            text += [token[0]] if section == 0 else []
        elif depth == 1 and sign == "(":
            opening = token.start()
        elif depth == 0 and sign == ")":
            expression = _MARKER.sub("", source[opening : token.end()]).replace("\n", " ")
            operands[section].append((letter, expression))
    raise ValueError("an asm statement does not end")


def _call(index, outputs, inputs):
    words = [f"sim::Word(&{expression})" for _, expression in outputs]
    words += [f"sim::Word{x}" if letter == "n" else f"sim::to_word({x})" for letter, x in inputs]
    array = f"const sim::Word asm_operands[] = {{{', '.join(words) or 0}}}"
    return f"({{ {array}; sim::execute(sim::statement({index}), asm_operands); }})"


def _place(source, position):
    marker = _MARKER.match(source, source.rfind("\n# ", 0, position) + 1)
    line = int(marker[1]) + source.count("\n", marker.end(), position)
    return f"{{{marker[2]}, {line}}}"
