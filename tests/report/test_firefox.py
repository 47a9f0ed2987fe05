"""The main paths of both pages in a second browser."""

import asyncio

import pytest

import refeval
from support.firefox import ENTER, ESCAPE, RIGHT, firefox_tab


async def main_paths(tab, url, red_count):
    await tab.browse("navigate", url=url, wait="complete")
    await tab.click(".main a[href*='model=thinker']")
    await tab.until("$('#shown').textContent", "48 samples")
    await tab.press("/red")
    await tab.until("$('#shown').textContent", f"{red_count} samples")

    await tab.click(".card")
    await tab.until("$('#rank').textContent", f"1 of {red_count}")
    await tab.press(RIGHT * 3 + "t")
    await tab.until("$('#rank').textContent", f"4 of {red_count}")
    await tab.until("$('#stages .prediction:not(.off) .box').getBoundingClientRect().width > 50")
    await tab.browse("reload", wait="complete")
    await tab.until("$('#rank').textContent", f"4 of {red_count}")
    await tab.press("f" + ESCAPE)
    await tab.until("document.activeElement.matches('.card.flagged:nth-child(4)')")
    await tab.press(ENTER)
    await tab.until("$('#detail').open")
    await tab.browse("traverseHistory", delta=-1)
    await tab.until("[$('#detail').open, $('#filter-search').value]", [False, "red"])


@pytest.mark.slow
def test_a_score_leads_to_samples_that_are_searched_opened_and_flagged(
    viewer, showcase, showcase_report, tmp_path
):
    red_count = len(refeval.samples(project=showcase, model="thinker", word="red"))

    async def on_both_pages():
        async with firefox_tab(tmp_path) as tab:
            for url in (viewer.url, showcase_report.as_uri()):
                await main_paths(tab, url, red_count)
            assert tab.errors == []

    asyncio.run(on_both_pages())
