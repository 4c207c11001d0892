"""A verified graph, rewritten and lowered: what is the same for every batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from rocal.backends.tasks import Fault
from rocal.compiler import rewrites
from rocal.compiler.arrays import ArrayPlacement
from rocal.compiler.caches import CachePlan, check_cacheable, fields_beside, skipped_nodes
from rocal.compiler.checks import batch_checks
from rocal.compiler.launches import (
    DecodeLaunch,
    Launch,
    LoadLaunch,
    StageLaunch,
    Target,
    Wave,
    number_launches,
)
from rocal.compiler.lowering import lower
from rocal.compiler.rewrites import DecodePass, Pass, StagePass, ViewPass
from rocal.compiler.roles import Role, find_roles
from rocal.compiler.waves import number_waves, read_by_later_waves
from rocal.errors import GraphError
from rocal.graph.actions import (
    Cached,
    Call,
    Compute,
    Dataset,
    Decode,
    FileField,
    Load,
    LookUp,
    Read,
    Ready,
    Transform,
)
from rocal.graph.branches import locate
from rocal.graph.description import Description, describe
from rocal.graph.geometry import check_followed, unturned_files
from rocal.graph.info import Kind, pixel_format
from rocal.graph.node import Edge, Node
from rocal.graph.table import Table
from rocal.graph.walk import ancestry, first_files, first_tables, live_nodes, tables_in, with_parts


class Program:
    """What to read, plan and launch for each batch. With no outputs, it evaluates every node."""

    def __init__(self, nodes: Sequence[Node], outputs: list[Node], *, optimize: bool) -> None:
        self.outputs = outputs
        self.declared = live_nodes(nodes, outputs) if outputs else list(nodes)  # The user's own.
        self.nodes = with_parts(self.declared)  # With the hidden nodes that some ops add.
        self.graph_nodes = list(nodes)  # All of the graph's, even those that no output needs.
        check_followed(outputs)
        self.checks = batch_checks(self.nodes, outputs)
        self.unturned = unturned_files(self.nodes)
        # Outputs that are all random draws still take their samples from the reader.
        self.tables = tables_in(self.nodes) or tables_in(nodes)
        if not self.tables:
            raise GraphError("the pipeline has no reader, such as fn.readers.file")
        self.reader, self.table = next(iter(self.tables.items()))
        self.branches = self._branches(optimize)  # Those of `fn.interleave`.
        self.with_branches: list[Program] = [self]  # And its branches, at any depth.
        self.with_branches += [each for branch in self.branches for each in branch.with_branches]
        # With the nodes of its branches, which come first.
        self.all_declared = list({n: None for p in self.with_branches[::-1] for n in p.declared})
        self.all_tables = {n: t for p in self.with_branches for n, t in p.tables.items()}
        self.sampled_by = [*self.tables, *self.declared]  # These may have sampling arguments.

        actions = [node.action for node in self.nodes]
        self._settings = [a.setting for a in actions if isinstance(a, Compute) and a.setting]
        calls = [action for action in actions if isinstance(action, Call)]
        # The user may change such code between epochs, so no batch is made before its epoch begins.
        self.runs_user_code = bool(calls) or any(table.mutable for table in self.tables.values())
        for branch in self.branches:
            self._settings += branch._settings
            self.runs_user_code |= branch.runs_user_code
        # The images that must be made whole for every row, and packed: outputs, for example.
        self.held = {*outputs, *(edge.node for call in calls for edge in call.inputs)}
        self.held.update(*(node.on_device.images for node in self.nodes if node.on_device))
        # The outputs that no op reads.
        self.only_outputs = set(outputs).difference(*(node.inputs for node in nodes))
        self.arrays = ArrayPlacement(self.declared, outputs, optimize)
        waves = number_waves(self.nodes, self.arrays.awaited)
        passes = self._passes(waves, optimize)

        # `skipped` has the nodes that need not run, because a cache has what they would give.
        self.caches, self.skipped = self._caches(passes, optimize)
        self.views = {p.result: p.reads for p in passes if isinstance(p, ViewPass)}
        self.decodes = [p for p in passes if isinstance(p, DecodePass)]
        self.decodes_video = any(isinstance(a, Decode) and a.spec is None for a in actions)
        packed = self._packed()
        self.stages = [
            lower(p, source_padded=p.source not in packed)
            for p in passes
            if isinstance(p, StagePass)
        ]
        self.waves = self._waves(waves, passes)
        # A sequence's frames can go to different threads, unless a stage reorders them.
        lengths = {Edge(p.result).info.sequence_length or 1 for p in passes}
        apart = len(lengths) == 1 and not any(stage.fused.rearranges for stage in self.stages)
        self.frames_apart = lengths.pop() if apart else 1
        self.fused_with_input = {node for stage in self.stages for node in stage.fused.nodes[1:]}

    def _branches(self, optimize: bool) -> list["Program"]:
        """A program for each branch, whose outputs are those that this one uses."""
        if not (mixed := next((node for node in self.tables if node.enclosed), None)):
            return []
        if other := next((node for node in self.tables if node is not mixed), None):
            raise GraphError(
                f"{other} is used beside {mixed}, whose rows are not its own. Pass its edges "
                "through fn.interleave, in their branch"
            )
        assert mixed.enclosed
        results = [(n, n.enclosed) for n in self.declared if n.enclosed and n is not mixed]
        programs = []
        for number, given in enumerate(mixed.enclosed.branches):
            outputs = {own: node for node, each in results for own in each.branches[number]}
            nodes = {each: None for node in (*given, *outputs) for each in ancestry(node)}
            programs.append(Program(list(nodes), list(outputs), optimize=optimize))
            programs[-1].unturned |= {own for own in outputs if outputs[own] in self.unturned}
        return programs

    def _caches(
        self, passes: list[Pass], optimize: bool
    ) -> tuple[dict[Node, CachePlan], set[Node]]:
        """A plan for each `fn.cache`, and the nodes that they keep from running."""
        programs: dict[Node, tuple[LookUp, Program]] = {}
        for node in self.nodes:
            if isinstance(action := node.action, LookUp):
                check_cacheable(node, action.images.node)
                before = dict.fromkeys(ancestry(action.images.node))
                fields = fields_beside(self.declared, before)
                outputs = [action.images.node, *fields]
                program = Program([*before | dict.fromkeys(fields)], outputs, optimize=optimize)
                program.unturned = self.unturned
                programs[node] = action, program
        if not programs:
            return {}, set()
        covered = {
            each: node
            for node, (_, program) in programs.items()
            for wave in program.waves
            for each, action in wave.planned
            if each in program.outputs or not isinstance(action, Compute)
        }
        pixels = self.held.union(*((p.result, *p.reads) for p in passes))
        skipped, remembered = skipped_nodes(self.declared, covered, pixels)
        supplied = [each for each in self.nodes if each in remembered]
        return {
            node: CachePlan(node, *pair, [each for each in supplied if covered[each] is node])
            for node, pair in programs.items()
        }, skipped

    def _passes(self, waves: dict[Node, int], optimize: bool) -> list[Pass]:
        passes = rewrites.separate_passes(self.nodes, self.held)
        if optimize:
            passes = rewrites.drop_copies(rewrites.fuse_neighbours(passes, self.held), self.held)
        self.held |= read_by_later_waves(passes, waves)
        return rewrites.crop_in_decoders(passes, self.held) if optimize else passes

    def _packed(self) -> set[Node]:
        """The images whose rows may lack the padding that lets a kernel load whole words."""
        packed = self.held | {node for node in self.nodes if isinstance(node.action, Load)}
        for view, reads in self.views.items():
            if packed.intersection(reads):
                packed.add(view)
        return packed

    def _unread_files(self) -> set[Node]:
        """The file fields that are never read whole, as with videos: each of their decoders reads
        the ranges that it needs."""
        by_range, whole = set[Node](), set(self.outputs)
        for node in self.declared:
            actions = (each.action for each in (*node.parts, node))
            reads = any(isinstance(each, Read) and not each.needs_files for each in actions)
            (by_range if reads else whole).update(node.inputs)
        return {node for node in by_range - whole if isinstance(node.action, FileField)}

    def _waves(self, numbers: dict[Node, int], passes: list[Pass]) -> list[Wave]:
        waves = [Wave([], [], [], []) for _ in range(max(numbers.values()) + 1)]
        unplanned = self._unread_files() | self.skipped | set(self.caches)
        for node in self.nodes:
            if node not in unplanned and not isinstance(node.action, Dataset):
                waves[numbers[node]].planned.append((node, node.action))
            if node in self.arrays.fetched:
                waves[numbers[node]].fetched.append(node)
        for node, launch in self._launches(passes):
            waves[numbers[node]].launches.append(launch)
        lowered = {stage.fused.result: stage for stage in self.stages}
        for p in reversed(passes):
            if not isinstance(p, DecodePass):
                work = p if isinstance(p, ViewPass) else lowered[p.result]
                waves[numbers[p.result]].backwards.append(work)
        return waves

    def _launches(self, passes: list[Pass]) -> Iterator[tuple[Node, Launch]]:
        """Each launch, with the node whose images it gives."""
        loads = (node for node in self.nodes if isinstance(node.action, Load))
        on_host = (node for node in loads if not isinstance(node.action, Ready | Cached))
        yield from ((node, LoadLaunch(node)) for node in on_host if node not in self.skipped)
        readers = defaultdict[Node, list[Node]](list)
        for stage in self.stages:
            readers[stage.fused.source].append(stage.fused.result)
        for decode in self.decodes:
            node = decode.result
            assert isinstance(node.action, Decode)
            confining = tuple(readers[node]) if decode.windowed else ()
            yield node, DecodeLaunch(self._target(node), node.action, confining)
        numbers = number_launches(passes, self.stages)
        for stage, number in zip(self.stages, numbers, strict=True):
            yield stage.fused.result, StageLaunch(self._target(stage.fused.result), stage, number)

    def _target(self, node: Node) -> Target:
        return Target(node, pixel_format(Edge(node).info), node in self.held)

    def settings(self) -> list[object]:
        """The present values of what the user may change between batches."""
        return [setting() for setting in self._settings]

    def image_sources(self) -> list[Node]:
        """Where images come from: files that are decoded, then arrays, and then other files."""
        decoded = [n.action.files.node for n in self.nodes if isinstance(n.action, Decode)]
        loaded = [node for node in self.nodes if isinstance(node.action, Load)]
        files = [node for node in self.nodes if node.info.kind == Kind.FILE]
        return [node for node in decoded if node in files] + loaded + files

    def path_of(self, index: int, fault: Fault) -> str:
        """The file at fault in a sample."""
        if self.branches:
            number, own = locate([branch.table for branch in self.branches], index)
            if any(
                fault.node in each._nodes_by_label for each in self.branches[number].with_branches
            ):
                return self.branches[number].path_of(own, fault)
        node, table, files = self._nodes_by_label[fault.node]
        if files and (path := files.file_path(index)):
            return path
        # An op may see the frames in another order than the reader's.
        return table.path(index, 0 if isinstance(node.action, Transform) else fault.frame)

    @cached_property
    def _nodes_by_label(self) -> dict[str, tuple[Node, Table, Node | None]]:
        """Each node with its data set and its files, keyed by `str(node)`, as in a Fault."""
        tables, files = first_tables(self.graph_nodes), first_files(self.graph_nodes)
        return {str(n): (n, tables.get(n, self.table), files.get(n)) for n in self.graph_nodes}

    def fingerprints(self) -> dict[Node, str]:
        """A digest of each data set. It shows whether a saved state was made with the same data."""
        of_tables = {node: table.fingerprint for node, table in self.all_tables.items()}
        return of_tables | self._node_fingerprints

    @cached_property
    def _node_fingerprints(self) -> dict[Node, str]:
        return {node: node.fingerprint() for node in self.all_declared if node.fingerprint}

    @cached_property
    def description(self) -> Description:
        return describe(self.all_declared)

    @cached_property
    def roles(self) -> list[Role]:
        return find_roles(self.nodes, self.outputs)
