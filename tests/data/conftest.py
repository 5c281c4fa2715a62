import openpyxl
import pytest

from jaxst.data.tables import ReadOptions, read


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes, exactly as given, and returns the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def save_workbook(tmp_path):
    """Writes a sheet for each keyword, lets `edit` change the workbook, and returns the path."""

    def save_workbook(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return save_workbook


@pytest.fixture(scope="session")
def rows_of():
    """Reads a source as a list of (text, label)."""

    def rows_of(source, labels="optional", **options):
        rows = read(source, ReadOptions(**options), labels=labels)
        return list(zip(rows.texts(), rows.labels(), strict=True))

    return rows_of
