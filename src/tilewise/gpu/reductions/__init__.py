"""Plans for reductions: one pass over the operands, and a second if blocks share outputs."""

from collections.abc import Callable
from dataclasses import replace

from tilewise.core.dtypes import INT64, REAL_TYPES, UINT64, Kind
from tilewise.core.problem import Axis, Elements, Method, Reduction, Role, Term, count, merge, nests
from tilewise.core.sizes import gcd
from tilewise.gpu import float_float
from tilewise.gpu.arguments import Workspace, check_axis_count, pointer
from tilewise.gpu.card import Card
from tilewise.gpu.launch import Launch, LaunchPlan
from tilewise.gpu.reductions import kernels
from tilewise.gpu.reductions.kernels import Family
from tilewise.gpu.reductions.passes import Addresses, Pass, columns_fit, first_pass, merging_pass

_FEWEST_ROWS_TO_JOIN = 1024
_MOST_COLUMNS_TO_JOIN = 1 << 16


def plan_reduction(
    problem: Reduction, card: Card, reading: Callable[[Reduction, Family, Card], Pass] = first_pass
) -> LaunchPlan:
    check_axis_count([*problem.kept, *problem.reduced])
    roles = Role.A, problem.y_role, Role.C
    at = Addresses(*(pointer(role) + at for role, at in zip(roles, problem.offsets, strict=True)))
    problem = problem.fit_for_records()
    method = problem.method.description
    if problem.merges:
        return LaunchPlan(card, (_merge(problem, _family(problem), card, at),), 0, lambda: [method])
    problem = _as_real(problem)
    family = _family(problem)

    joined = _rows_to_join(problem, family) if reading is first_pass else 1
    main = reading(_join_rows(problem, joined), family, card)
    if main.reader in kernels.FLOAT_FLOAT.values():
        method += f"; {float_float.DESCRIPTION}"
    if joined == 1 and main.division.slices == 1:
        return LaunchPlan(card, (main.launch(at),), 0, lambda: [method])

    def notes() -> list[str]:
        joining = [f"{joined} rows are read as one, so that they are whole vectors"] * (joined > 1)
        sharing = f"{main.division.slices} block(s) share each output; their sums merge in order"
        return [method, *joining, sharing]

    workspace = Workspace()
    launches = _through_partials(problem, main, joined, at, workspace)
    return LaunchPlan(card, launches, workspace.size, notes)


def _family(problem: Reduction) -> Family:
    if problem.method is Method.MOMENTS:
        return kernels.MOMENTS
    if problem.method is Method.WIDE_MOMENTS:
        return kernels.WIDE_MOMENTS if problem.parts == 1 else kernels.COMPLEX_MOMENTS
    if problem.term.is_statistic:
        return kernels.EXACT_MOMENTS[problem.parts, problem.sums]
    if problem.method is not Method.EXACT:
        real = kernels.INTEGER, kernels.PLAIN, kernels.COMPENSATED, kernels.SCALED
        return real[problem.method] if problem.parts == 1 else kernels.COMPLEX
    if problem.parts == 2:
        return kernels.EXACT_COMPLEX
    has_long_integers = {problem.x.dtype, problem.y.dtype} & {INT64, UINT64}
    return kernels.EXACT_LONG_INTEGERS if has_long_integers else kernels.EXACT


def _with_parts_kept(problem: Reduction, stride: int) -> Reduction:
    """Make the real and the imaginary part of each result two real outputs."""
    parts = Axis(2, (stride, stride, problem.result_size // 2))
    return problem._replace(kept=merge([*problem.kept, parts]), result=REAL_TYPES[problem.result])


def _as_real(problem: Reduction) -> Reduction:
    """A complex array is a real one with one more axis, unless its parts have to meet."""
    encoding = problem.x.encoding
    if encoding.dtype.kind is not Kind.COMPLEX or problem.term not in (Term.VALUE, Term.SQUARE):
        return problem
    real = REAL_TYPES[encoding.dtype]
    x = Elements(encoding._replace(dtype=real, conjugated=False), problem.x.alignment)
    if problem.term is Term.SQUARE:
        parts = Axis(2, (real.itemsize, real.itemsize))
        return problem._replace(x=x, y=x, reduced=merge([*problem.reduced, parts]))
    if encoding.conjugated:
        return problem
    return _with_parts_kept(problem, real.itemsize)._replace(x=x, y=x)


def _rows_to_join(problem: Reduction, family: Family) -> int:
    """How many rows of a tall dense matrix make a whole number of vectors, if that helps."""
    if problem.term not in family.columns or not problem.kept or len(problem.reduced) != 1:
        return 1
    rows, columns = problem.reduced[0], problem.kept[-1]
    width = family.columns[problem.term].neighbours
    joined = int(width // gcd(width, columns.size))
    tall = rows.size >= _FEWEST_ROWS_TO_JOIN and count(problem.kept) <= _MOST_COLUMNS_TO_JOIN
    helps = tall and nests(rows, columns) and columns_fit(_join_rows(problem, joined), family)
    return joined if helps else 1


def _join_rows(problem: Reduction, joined: int) -> Reduction:
    """The last few rows may be left over."""
    if joined == 1:
        return problem
    (rows,), (*outer, columns) = problem.reduced, problem.kept
    return problem._replace(
        kept=(*outer, columns._replace(size=joined * columns.size)),
        reduced=(Axis(rows.size // joined, tuple(joined * stride for stride in rows.strides)),),
    )


def _through_partials(
    problem: Reduction, main: Pass, joined: int, at: Addresses, workspace: Workspace
) -> tuple[Launch, ...]:
    """The partial sums lie as [outer kept axes][layers][innermost kept axis]."""
    family, card = main.family, main.card
    rows = problem.reduced[-1]
    left_over = rows.size % joined
    layers = main.division.slices * joined + (left_over > 0)
    layer_size = family.sum_size * (problem.kept[-1].size if problem.kept else 1)
    partials = workspace.reserve(layers * count(problem.kept) * family.sum_size)
    strides = [
        count(problem.kept[axis + 1 :]) * family.sum_size * layers
        for axis in range(len(problem.kept) - 1)
    ] + [family.sum_size]

    def into_partials(source: Reduction) -> Reduction:
        pairs = zip(source.kept, strides, strict=False)
        return source._replace(kept=tuple(Axis(n, (x, y, out)) for (n, (x, y, _)), out in pairs))

    main = replace(main, problem=into_partials(main.problem))
    launches = [main.launch(at._replace(out=partials), slice_stride=joined * layer_size)]
    if left_over:
        x_skip, y_skip = ((rows.size - left_over) * stride for stride in rows.strides)
        last_rows = into_partials(problem._replace(reduced=(rows._replace(size=left_over),)))
        last = Pass(last_rows, family, family.scattered, last_rows.reduced[0], joined, card, False)
        last_layer = partials + (layers - 1) * layer_size
        launches.append(last.launch(Addresses(at.x + x_skip, at.y + y_skip, last_layer), 0))

    pairs = zip(problem.kept, strides, strict=False)
    kept = tuple(Axis(n, (stride, stride, out)) for (n, (_, _, out)), stride in pairs)
    merging = problem._replace(kept=kept, reduced=(Axis(layers, (layer_size, layer_size)),))
    return (*launches, _merge(merging, family, card, Addresses(partials, partials, at.out)))


def _merge(problem: Reduction, family: Family, card: Card, at: Addresses) -> Launch:
    if family is kernels.EXACT_COMPLEX:
        problem = _with_parts_kept(problem, family.sum_size // 2)
    return merging_pass(problem, family, card).launch(at)
