//! Who calls whom, drawn as a column of namespaces for each step of the move. Calls go from right to left.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::summary::Summary;
use crate::{
    estate::{Group, State},
    survey::Row,
};

const BOX_HEIGHT: usize = 22;
const ROW_HEIGHT: usize = 28;
const BETWEEN_COLUMNS: usize = 64;
const LETTER_WIDTH: usize = 7;
const LONGEST_NAME: usize = 26;
const TOP: usize = 30;
const MARGIN: usize = 8;

pub fn tone(state: State) -> &'static str {
    match state {
        State::NotPlanned => "idle",
        State::Planned => "paused",
        State::Moving => "moving",
        State::Moved => "good",
    }
}

#[derive(Clone, Copy)]
struct Frame {
    x: usize,
    y: usize,
    width: usize,
    height: usize,
}

/// A caller, and the namespace that it calls.
type Call<'a> = (&'a str, &'a str);

#[derive(Default)]
struct Layout<'a> {
    boxes: BTreeMap<&'a str, Frame>,
    circles: Vec<Frame>,
    /// Each step, and where its column begins.
    columns: Vec<(usize, usize)>,
    width: usize,
    height: usize,
}

pub fn picture(summary: &Summary<'_>) -> Markup {
    let rows: BTreeMap<&str, &Row> = summary.survey.namespaces.iter().map(|row| (&*row.name, row)).collect();
    let mut calls: BTreeSet<Call<'_>> = BTreeSet::new();
    for (caller, row) in &rows {
        let callees = row.calls.iter().filter_map(|service| service.split('/').next());
        calls.extend(callees.filter(|callee| rows.contains_key(callee)).map(|callee| (*caller, callee)));
    }
    let mut calls_of: BTreeMap<&str, Vec<Call<'_>>> = BTreeMap::new();
    for call @ (caller, callee) in &calls {
        calls_of.entry(caller).or_default().push(*call);
        calls_of.entry(callee).or_default().push(*call);
    }
    let layout = Layout::new(summary, &calls_of);
    let alone: Vec<&Row> = rows.values().copied().filter(|row| !calls_of.contains_key(&*row.name)).collect();
    html! {
        @if !calls.is_empty() {
            p.quiet {
                "Move from left to right: an arrow points at what is called. Those in a dashed frame call each other, "
                "and move together. Point at a namespace to see only its calls. A red dot is a blocker."
            }
            div.picture { (drawing(summary, &layout, &rows, &calls, &calls_of)) }
        }
        @if !alone.is_empty() {
            p.quiet { "These call no other and no other calls them, so they can move at any time:" }
            p.chips { @for row in alone { a.phase.(tone(row.state)) href={ "#ns-" (row.name) } { (row.name) } " " } }
        }
    }
}

fn drawing(
    summary: &Summary<'_>,
    layout: &Layout<'_>,
    rows: &BTreeMap<&str, &Row>,
    calls: &BTreeSet<Call<'_>>,
    calls_of: &BTreeMap<&str, Vec<Call<'_>>>,
) -> Markup {
    let outline = |frame: &Frame, class: &str| {
        html! { rect.(class) x=(frame.x) y=(frame.y) width=(frame.width) height=(frame.height) rx="5" {} }
    };
    let size = format!("0 0 {} {}", layout.width, layout.height);
    // It may shrink a little to fit, and scrolls beyond that.
    let style = format!("max-width:{}px;min-width:{}px", layout.width, layout.width * 2 / 3);
    html! {
        svg viewBox=(size) style=(style) role="img" aria-label="Who calls whom" {
            marker #tip viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for (step, x) in &layout.columns { text.step x=(x) y="14" { "Step " (step) } }
            @for circle in &layout.circles { (outline(circle, "circle")) }
            g.calls { @for call in calls { path d=(layout.line(*call)) {} } }
            @for (name, frame) in &layout.boxes {
                a.node.(tone(rows[name].state)) href={ "#ns-" (name) } {
                    title { (name) }
                    // Its own calls again, which show only while it is pointed at.
                    g.own {
                        @for call @ (caller, callee) in &calls_of[name] {
                            path d=(layout.line(*call)) {}
                            (outline(&layout.boxes[if caller == name { callee } else { caller }], "peer"))
                        }
                    }
                    (outline(frame, "box"))
                    text x=(frame.x + 8) y=(frame.y + 15) { (shortened(name)) }
                    @if summary.findings_in(name).blockers > 0 { circle.bad cx=(frame.x + frame.width) cy=(frame.y) r="4" {} }
                }
            }
        }
    }
}

fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_NAME { name.into() } else { name.chars().take(LONGEST_NAME - 1).chain(['…']).collect() }
}

impl<'a> Layout<'a> {
    fn new(summary: &Summary<'a>, calls_of: &BTreeMap<&str, Vec<Call<'_>>>) -> Self {
        let mut layout = Self { width: MARGIN, ..Self::default() };
        for (step, mut groups) in summary.steps() {
            groups.retain(|group| calls_of.contains_key(&*group.namespaces[0]));
            // Lines cross less if each group is about level with what it calls.
            groups.sort_by_cached_key(|group| layout.level_of_callees(group, calls_of));
            layout.add_column(step, &groups);
        }
        layout
    }

    fn level_of_callees(&self, group: &Group, calls_of: &BTreeMap<&str, Vec<Call<'_>>>) -> usize {
        let calls = group.namespaces.iter().flat_map(|name| &calls_of[&**name]);
        let levels: Vec<usize> = calls.filter_map(|(_, callee)| Some(self.boxes.get(callee)?.y)).collect();
        levels.iter().sum::<usize>() / levels.len().max(1)
    }

    fn add_column(&mut self, step: usize, groups: &[&'a Group]) {
        let names = groups.iter().flat_map(|group| &group.namespaces);
        let Some(letters) = names.map(|name| name.len().clamp(6, LONGEST_NAME)).max() else { return };
        let (x, width) = (self.width, letters * LETTER_WIDTH + 18);
        let mut y = TOP;
        for group in groups {
            if group.namespaces.len() > 1 {
                let height = group.namespaces.len() * ROW_HEIGHT + 2;
                self.circles.push(Frame { x: x - 4, y, width: width + 8, height });
            }
            let padding = if group.namespaces.len() > 1 { 4 } else { 0 };
            for name in &group.namespaces {
                self.boxes.insert(name, Frame { x, y: y + padding, width, height: BOX_HEIGHT });
                y += ROW_HEIGHT;
            }
            y += 2 * padding;
        }
        self.columns.push((step, x));
        self.width += width + BETWEEN_COLUMNS;
        self.height = self.height.max(y);
    }

    /// A curve to the right edge of what is called. Within a circle it bows out from the caller's right edge.
    fn line(&self, (caller, callee): Call<'_>) -> String {
        let (from, to) = (self.boxes[caller], self.boxes[callee]);
        let (from_y, to_y, end) = (from.y + BOX_HEIGHT / 2, to.y + BOX_HEIGHT / 2, to.x + to.width);
        if from.x == to.x {
            let bow = end + BETWEEN_COLUMNS / 2;
            return format!("M{end} {from_y}C{bow} {from_y} {bow} {to_y} {end} {to_y}");
        }
        let middle = from.x.midpoint(end);
        format!("M{} {from_y}C{middle} {from_y} {middle} {to_y} {end} {to_y}", from.x)
    }
}
