"""Small, untidy, made-up files to train on, and new rows for each."""

import csv
import random
from datetime import datetime
from itertools import cycle, islice

import pyarrow as pa
import pyarrow.parquet as pq

ROWS, NEW_ROWS = 60, 12

# What each column's cells are drawn from.
CELLS = {
    "x": ["0.5", "1.25", "-2", "3", "4.75", "7", "-0.125"],
    "z": ["10", "12.5", "19", "31", "26"],
    "age": ["23", "35", "41", "", "58", "NA", "67"],
    "income": ["1200", "2500.5", "-999", "3100", "870", "-999.0"],
    "colour": ["red", "green", "blue"],
    "region": ["north", "North", "south", "NA", "", "east", "null", "Süd"],
    "member": ["true", "false", "", "true", "false"],
    "active": ["TRUE", "FALSE", "True", "false"],
    "joined": ["2024-01-05", "2024-02-29", "2023-12-31", "", "2024-07-14"],
    "seen": ["2024-01-05 08:30:00", "2024-01-05T08:30:00", "2024-03-01 00:00:00"],
    "zip": ["00501", "02134", "2134", "10001", "94110"],
    "grade": ["1", "1.0", "a", "b", "c", "d", "e"],
    "tier": ["1", "1.0", "2", "3", "-999", "", "007", "7"],
    "share": ["10%", "12.5%", "80%", "", "3%"],
    "price": ["$5", "$1,200.50", "($7)", "$19.99"],
    "unused": [""],
    "weight": ["1", "2", "0.5", "10"],
    "note": [
        "The parcel came late and was <b>broken</b>",
        "Quick delivery, and a friendly driver",
        "Broken again: I want a refund for this parcel",
        "",
        "A friendly shop with quick answers about my mp3 player",
    ],
}
# Cells that training never had, most of them other spellings of those that it had.
UNSEEN = {
    "colour": ["RED", " green", "Blue ", "mauve", "\uff52\uff45\uff44"],
    "region": ["NORTH", "South", "na", "west", "N/A", "süd"],
    "member": ["TRUE", "False", "1", "0"],
    "active": ["true", "False", "yes"],
    "joined": ["2024-01-05 00:00:00", "2025-06-01", "05/01/2024"],
    "zip": ["501", "10001.0", "002134", "60601"],
    "grade": ["1.00", "01", "A", "+1"],
    "tier": ["2.0", "03", "-999.0", " 1", "4", "NA"],
    "share": ["0.1", "10", "55"],
    "note": ["Nothing known here", "BROKEN <i>parcels</i>", "vector<double> refund"],
}
# Each table's columns. The ids and the targets are made by `_rows`.
TABLES = {
    "mixed": "customer x age colour member joined zip y",
    "spellings": "x region active grade seen y",
    "marks": "customer x income tier zip colour y",
    "serials": "serial x age colour churn",
    "notes": "x note colour churn",
    "weights": "x age colour weight churn",
    "plans": "x z region member plan",
    "targets": "x age colour y y2",
    "signs": "x share price y",
    "blank": "x unused colour y",
    "points": "customer x z age income colour",
    "vectors": "customer x z weight",
}

ENGLISH = [
    "apples pears plums ripen orchards harvest <b>cider</b> baskets mp3",
    "rivers lakes ponds fishing boats <shore> sailing harbours https://example.org/tides",
    "iron zinc copper smelting furnaces vector<double> alloys <miner@example.org> ox",
]
GERMAN = [
    "Äpfel Birnen Bäume Ernte Körbe süß Gärten Straße",
    "Recht Gerichte Urteile Gesetze Anwälte Klagen Jahr Menschen",
    "Flüsse Seen Boote Häfen Ufer Fähren groß Zeit",
]
FILLERS = {
    "english": "the of and with this from",
    "german": "der die das und ist nicht mit von auch für eine wird",
}


def write_all(folder):
    """Write NAME to train on, NAME-new with the same kinds of cells, and NAME-odd with unseen."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in TABLES.items():
        for suffix, rows in _versions(columns.split()).items():
            _write(folder / f"{name}{suffix}.csv", rows)
    for suffix, rows in _versions(["x", "age", "colour", "y"]).items():
        _write(folder / f"headless{suffix}.csv", rows[1:])
        commas = [[cell.replace(".", ",") for cell in row] for row in rows]
        _write(folder / f"commas{suffix}.csv", commas, ";")
        _write(folder / f"commas{suffix}-as-points.csv", rows)
    for suffix, rows in _versions(["x", "member", "joined", "seen", "zip", "y"]).items():
        _write(folder / f"typed{suffix}.csv", rows)
        if suffix != "-odd":
            pq.write_table(_typed(rows), folder / f"typed{suffix}.parquet")
    for first in (0, 1):
        (folder / f"from{first}.svm").write_text(_libsvm(ROWS, first, first))
        # No line has the index 0, so only the model can tell where the indices start.
        (folder / f"from{first}-new.svm").write_text(_libsvm(NEW_ROWS, first, 1))
    for suffix, count in {"": ROWS, "-new": NEW_ROWS}.items():
        _write(folder / f"english{suffix}.csv", _texts(count, ENGLISH, FILLERS["english"]))
        _write(folder / f"german{suffix}.csv", _texts(count, GERMAN, FILLERS["german"]))
    _write(folder / "ratings.csv", _ratings(4 * ROWS, 12, 15))
    _write(folder / "ratings-new.csv", _ratings(2 * NEW_ROWS, 14, 17))
    _write(folder / "orders.csv", _orders(10 * ROWS, 60, range(1, 28)))
    _write(folder / "orders-new.csv", _orders(2 * NEW_ROWS, 70, [28]))


def _write(path, rows, separator=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)


def _versions(columns):
    """A table's rows, by the suffix of their file's name."""
    versions = {"": _rows(columns, ROWS, CELLS), "-new": _rows(columns, NEW_ROWS, CELLS)}
    return versions | {"-odd": _rows(columns, NEW_ROWS, CELLS | UNSEEN)}


def _rows(columns, count, cells):
    """A header and rows with every cell of each column. Each cell moves the targets its own way."""
    draw = random.Random(f"{columns} {count}")
    drawn = {
        name: draw.sample(list(islice(cycle(cells[name]), count)), count)
        for name in columns
        if name in cells
    }
    rows = [columns]
    for number in range(count):
        row = {name: column[number] for name, column in drawn.items()}
        effects = [random.Random(f"{name} {cell}").uniform(-2, 2) for name, cell in row.items()]
        y = float(row["x"]) + sum(effects) + draw.gauss(0, 0.3)
        row |= {"customer": f"C{count}-{number:03}", "serial": f"{100 * count + number:06}"}
        row |= {"y": f"{y:.2f}", "y2": f"{effects[-1] - y / 2:.2f}"}
        row |= {"churn": "yes" if y > 2 else "no"}
        row |= {"plan": ["basic", "Basic", "plus", "NA"][(y > -1) + (y > 2) + (y > 5)]}
        rows.append([row[name] for name in columns])
    return rows


def _typed(rows):
    """The rows with the types that pandas would give them: codes with a null are floats."""
    readers = {
        "member": lambda cell: cell == "true",
        "joined": lambda cell: datetime.fromisoformat(cell).date(),
        "seen": datetime.fromisoformat,
    }
    columns = {
        name: [readers.get(name, float)(cell) if cell else None for cell in cells]
        for name, *cells in zip(*rows, strict=True)
    }
    columns["zip"][0] = None
    return pa.table(columns)


def _libsvm(count, first, lowest):
    """Lines with four of eight columns, which count from `first`, and no index below `lowest`."""
    draw, lines = random.Random(count), []
    for _ in range(count):
        indices = sorted(draw.sample(range(lowest, first + 8), 4))
        row = {index: draw.randint(1, 9) for index in indices}
        label = 1 if sum(value * (-1) ** index for index, value in row.items()) > 0 else -1
        lines.append(f"{label} " + " ".join(f"{index}:{value}" for index, value in row.items()))
    return "\n".join(lines) + "\n"


def _texts(count, subjects, fillers):
    """A header and documents, each mostly on one subject. The last is empty."""
    draw, rows = random.Random(count), [["id", "text", "subject"]]
    for number in range(count - 1):
        own, other = subjects[number % 3].split(), subjects[(number + 1) % 3].split()
        words = draw.choices(own, k=9) + draw.choices(other) + draw.sample(fillers.split(), 5)
        rows.append([f"d{number}", " ".join(draw.sample(words, len(words))), number % 3])
    return [*rows, ["empty", "", 0]]


def _orders(count, users, days):
    """A header and a shop's log, with guests and returns, whose sales change by the day."""
    draw, rows = random.Random(count), [["customer", "sku", "title", "event", "quantity", "date"]]
    for day in sorted(draw.choice(days) for _ in range(count)):
        user = draw.randrange(users)
        item = 100 + 20 * (user % 2) + (day // 2 + draw.randrange(3))
        event = draw.choices(["view", "buy", "return"], [12, 7, 1])[0]
        cells = [item, f"Mug, no. {item}", event, 1 + draw.randrange(3), f"{day}/02/2024"]
        rows.append([user or "", *cells])
    return rows


def _ratings(count, users, items):
    """A header and ratings by users whose ids differ only as text."""
    draw, rows = random.Random(count), [["user", "item", "rating"]]
    names = ["007", "7", "7.0", "ann", "Ann", *(f"u{number}" for number in range(users - 5))]
    for _ in range(count):
        user, item = draw.randrange(users), draw.randrange(items)
        rating = 1 + 2 * (user % 2 == item % 2) + draw.randrange(3)
        rows.append([names[user], f"film {item}", rating])
    return rows
