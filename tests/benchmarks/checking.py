"""The whole commands `nbflow check` and `nbflow plan`, on long notebooks."""

import json
import tempfile
from functools import partial
from pathlib import Path

from timing import command, medians, table

HEAD = [
    "%load_ext nbflow\nimport time\nimport numpy as np\nimport pandas as pd\nimport nbflow",
    "%%workflow sales --key month\nmonth: int = 7\nlimit: float = 100.0",
]
SECTION = [
    '''def clean_N(frame, floor=0):
    """Drops what cannot be used."""
    began = time.perf_counter()
    frame = frame.dropna(subset=["amount", "region"]).copy()
    for column in ("amount", "tax"):
        frame[column] = frame[column].clip(lower=floor)
    print(f"cleaned in {time.perf_counter() - began:.1f} s")
    return frame''',
    """%%step load_N --pure --retries 2
raw_N = pd.read_csv(f"sales-N-{month:02}.csv", parse_dates=["day"])
sales_N = clean_N(raw_N).query("amount > @limit")
print(f"{len(sales_N):,} rows of {len(raw_N):,}")""",
    "%matplotlib inline\n!ls -l sales-N-{month}.csv\nsales_N.describe().round(2).T",
    """rng = np.random.default_rng(N)
draws_N = [rng.choice(sales_N.amount, 100).mean() for _ in range(200)]
low_N, high_N = np.percentile(draws_N, [2.5, 97.5])""",
    """%%step total_N --pure
totals_N = sales_N.groupby("region").agg(amount=("amount", "sum"), rows=("day", "count"))
totals_N["share"] = totals_N.amount / totals_N.amount.sum()
totals_N["odd"] = totals_N.amount.apply(lambda amount: not low_N < amount < high_N)""",
    """axes = totals_N.share.sort_values().plot.barh(figsize=(7, 3))
axes.set(title=f"Sales in month {month}", xlabel="share", ylabel="");""",
    '%%approval review_N "Book {totals_N.amount.sum():,.0f}?" --timeout 3d\ntotals_N.head(10)',
    """@nbflow.step(retries=3, key=lambda region: region)
def notify_N(region: str) -> str:
    row = totals_N.loc[region]
    return f"{region}: {row.amount:,.0f} ({row.share:.0%})\"""",
    """%%flow tell_N
if review_N.approved:
    sent_N = notify_N.map(list(totals_N.index), workers=4)
    nbflow.sleep("1h")""",
    '%%step book_N --if "len(sent_N) > 0"\ntotals_N.assign(by=review_N.by).to_csv("booked-N.csv")',
]


def write(path, count):
    sections = [cell.replace("N", str(n)) for n in range(count // 10) for cell in SECTION]
    cells = [{"cell_type": "code", "source": text} for text in HEAD + sections[len(HEAD) :]]
    path.write_text(json.dumps({"cells": cells}))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for count, rounds in ((10, 3), (500, 5), (5000, 1)):
            write(path := Path(folder, f"{count}.ipynb"), count)
            work = {n: partial(command, "nbflow", n, path, cwd=folder) for n in ("check", "plan")}
            rows.append([f"{count:,}", *(f"{t:.2f} s" for t in medians(work, rounds).values())])
    table(["Cells", "nbflow check", "nbflow plan"], rows)


if __name__ == "__main__":
    main()
