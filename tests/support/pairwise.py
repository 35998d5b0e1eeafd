"""A few cases in which every value of each option meets every value of each other option."""

import itertools

import pytest


def covering_rows(sizes):
    """Rows of indices, chosen greedily, and the same in every process."""
    columns = range(len(sizes))
    missing = {
        frozenset([(first, i), (second, j)]): None
        for first, second in itertools.combinations(columns, 2)
        for i, j in itertools.product(range(sizes[first]), range(sizes[second]))
    }
    rows = []
    while missing:
        row = dict(next(iter(missing)))
        for column in columns:
            if column not in row:
                # Ties go to a different value in each row, which spreads the triples too.
                values = [(len(rows) + step) % sizes[column] for step in range(sizes[column])]
                gains = [
                    sum(frozenset([(column, value), chosen]) in missing for chosen in row.items())
                    for value in values
                ]
                row[column] = values[gains.index(max(gains))]
        for pair in itertools.combinations(row.items(), 2):
            missing.pop(frozenset(pair), None)
        rows.append([row[column] for column in columns])
    return rows


def pairwise(**options):
    """Parametrise a test. An option named `target` goes through the fixture of that name."""
    names, choices = list(options), list(options.values())
    cases = []
    for row in covering_rows([len(values) for values in choices]):
        case = [values[index] for values, index in zip(choices, row, strict=True)]
        marks = case[names.index("target")].marks if "target" in names else []
        name = "-".join(str(value).replace(" ", "") for value in case)
        cases.append(pytest.param(*case, id=name, marks=marks))
    return pytest.mark.parametrize(names, cases, indirect=["target"] if "target" in names else [])
