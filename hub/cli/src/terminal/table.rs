//! Tables with one line a row, cut to fit the terminal.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Styled;

const GAP: usize = 2;
/// One long text should not push the later columns of every other row far to the right.
const WIDEST_PADDING: usize = 100;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    right: bool,
    least: usize,
    spare: Option<u8>,
}

impl Column {
    pub const fn new(title: &'static str) -> Self {
        Self { title, right: false, least: usize::MAX, spare: None }
    }

    pub const fn right(self) -> Self {
        Self { right: true, ..self }
    }

    /// On a narrow terminal its text is cut, but to no less than `least` cells.
    pub const fn shrinks_to(self, least: usize) -> Self {
        Self { least, ..self }
    }

    /// When cutting is not enough, spare columns are left out, the lowest `rank` first.
    pub const fn spare(self, rank: u8) -> Self {
        Self { spare: Some(rank), ..self }
    }
}

/// A column that is empty in every row is left out.
pub struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[Styled; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    pub fn row(&mut self, cells: [Styled; N]) {
        self.rows.push(cells);
    }

    /// Prints it alone, to standard output.
    pub fn show(&self) -> io::Result<()> {
        let mut out = super::stdout();
        self.print(&mut out)?;
        out.flush()
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        self.print_within(super::width(), out)
    }

    fn print_within(&self, room: Option<usize>, out: &mut impl Write) -> io::Result<()> {
        let widths = self.widths(room);
        let titles = self.columns.map(|column| Styled::new(column.title).dim());
        for row in [&titles].into_iter().chain(&self.rows) {
            // Spaces are owed until text follows them, so that no line ends in any.
            let mut owed = 0;
            for ((cell, column), width) in row.iter().zip(&self.columns).zip(widths).filter(|(_, width)| *width > 0) {
                let shortened = (cell.text.width() > width).then(|| cut(cell, width));
                let cell = shortened.as_ref().unwrap_or(cell);
                let padding = width.min(WIDEST_PADDING).saturating_sub(cell.text.width());
                let (before, after) = if column.right { (padding, 0) } else { (0, padding) };
                owed += before;
                if !cell.text.is_empty() {
                    write!(out, "{:1$}{cell}", "", std::mem::take(&mut owed))?;
                }
                owed += after + GAP;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    /// A width of 0 leaves a column out.
    fn widths(&self, room: Option<usize>) -> [usize; N] {
        let mut widths: [usize; N] = std::array::from_fn(|index| {
            let widest = self.rows.iter().map(|row| row[index].text.width()).max().unwrap_or(0);
            if widest == 0 { 0 } else { widest.max(self.columns[index].title.len()) }
        });
        let Some(room) = room else { return widths };
        let too_wide = |widths: [usize; N]| {
            widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>() > room + GAP
        };
        let mut spare: Vec<_> = (0..N).filter_map(|index| Some((self.columns[index].spare?, index))).collect();
        spare.sort_unstable();
        for (_, index) in spare {
            if too_wide(std::array::from_fn(|index| widths[index].min(self.columns[index].least))) {
                widths[index] = 0;
            }
        }
        widths = widths.map(|width| width.min(room));
        while too_wide(widths)
            && let Some(widest) = (0..N).filter(|&i| widths[i] > self.columns[i].least).max_by_key(|&i| widths[i])
        {
            widths[widest] -= 1;
        }
        widths
    }
}

fn cut(cell: &Styled, width: usize) -> Styled {
    let mut used = 0;
    let fits = |c: &char| {
        // The emoji selector has no width of its own, but can double that of the character before it.
        used += if *c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
        used < width
    };
    Styled { text: cell.text.chars().take_while(fits).chain(['…']).collect(), style: cell.style }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(room: Option<usize>) -> String {
        let mut table = Table::new([
            Column::new("NAME"),
            Column::new("NONE"),
            Column::new("COUNT").right().spare(1),
            Column::new("TASK").shrinks_to(6),
        ]);
        table.row(["ada", "", "7", "点呼をとる係です"].map(Styled::new));
        table.row(["点呼", "", "1200", ""].map(Styled::new));
        let mut out = Vec::new();
        table.print_within(room, &mut out).unwrap();
        // Tests may run on a terminal.
        String::from_utf8(out).unwrap().replace("\x1b[2m", "").replace("\x1b[0m", "")
    }

    #[test]
    fn a_pipe_gets_whole_lines_and_no_empty_column() {
        assert_eq!(printed(None), "NAME  COUNT  TASK\nada       7  点呼をとる係です\n点呼   1200\n");
    }

    #[test]
    fn text_is_cut_before_a_column_is_left_out() {
        assert_eq!(printed(Some(20)), "NAME  COUNT  TASK\nada       7  点呼を…\n点呼   1200\n");
        assert_eq!(printed(Some(18)), "NAME  TASK\nada   点呼をとる…\n点呼\n");
    }
}
