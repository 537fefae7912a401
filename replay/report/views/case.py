"""A study, which lists its own tables and graphs."""

from replay.report.views import attribution, profile
from replay.results.case import CaseResult, Graph, Paragraph, StudyBlock
from replay.results.document import Block, Document, Flame
from replay.results.profile import ProfileResult


def _block(block: StudyBlock, case: CaseResult) -> Block:
    if isinstance(block, Paragraph):
        return block.text
    if not isinstance(block, Graph):
        return block
    shown = case.profiles[block.profile]
    if block.before is None:
        return profile.flame(shown, block.title)
    return profile.difference(case.profiles[block.before], shown, block.title)


def _attribution(result: ProfileResult | None) -> list[Block]:
    if result is None or result.attribution is None:
        return []
    sentences = [f"One more profile ran {result.workload}.", *attribution.headline(result)]
    graphs = [profile.flame_by_query(result)] if result.stacks_by_query else []
    return [" ".join(sentences), *attribution.blocks(result), *graphs]


def document(case: CaseResult) -> Document:
    blocks = [_block(block, case) for block in case.blocks]
    graphs = [block for block in blocks if isinstance(block, Flame)]
    findings = [block for block in blocks if not isinstance(block, Flame)]
    blocks = [*findings, *_attribution(case.attributed), *graphs]
    setting = f"The study ran at the {case.size} size on PostgreSQL {' and '.join(case.postgres)}."
    return Document(case.title, case.answer, blocks, [*case.notes, setting])
