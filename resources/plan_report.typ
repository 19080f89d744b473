// The layout of the plan report. lymphplanner/reports/plan_report.py supplies the content.
#let data = json(bytes(sys.inputs.data))
#let grey = luma(95)
#let alert = rgb("#b3261e")
#let svg(source, ..size) = image(bytes(source), format: "svg", ..size)
#let swatch(colour) = box(width: 0.9em, height: 0.9em, baseline: 0.1em, fill: rgb(colour))
// Keeps a right-to-left name from reordering the text around it.
#let isolated(name) = "\u{2068}" + name + "\u{2069}"
#let ruled = table.with(
  inset: (x: 3pt, y: 2.8pt),
  stroke: (_, y) => (bottom: if y == 0 { 0.6pt } else { 0.25pt + luma(200) }),
)

#set document(title: "Target report")
#set text(font: "Noto Sans", size: 8.5pt, hyphenate: false)
#set par(leading: 0.5em, spacing: 0.7em)
#set list(spacing: 0.55em, body-indent: 0.4em)
#show regex("\\b[LR]-[IVX]+[abc]?"): box
#show heading: set text(size: 9.5pt)
#show heading: set block(above: 1.3em, below: 0.6em)
#show table.cell.where(y: 0): strong
#set page(
  paper: "a4",
  margin: (x: 15mm, top: 14mm, bottom: 17mm),
  footer: context text(size: 7pt, fill: grey)[
    #isolated(data.name) · ID #isolated(data.id) #h(1fr) UNAPPROVED draft · #data.made ·
    page #counter(page).display("1 of 1", both: true)
  ],
)

#text(fill: grey)[Target report]
#h(1fr)
#if not data.commissioned { text(fill: alert, weight: "bold")[NOT COMMISSIONED]; h(1.5em, weak: true) }
#if data.replan != none { text(weight: "bold")[REPLAN]; h(1.5em, weak: true) }
#if data.elective_only { text(fill: alert, weight: "bold")[ELECTIVE ONLY] }

#text(size: 15pt, weight: "bold", isolated(data.name))

#(("ID", data.id), ..data.details).map(((key, value)) => [#text(fill: grey, key) #isolated(value)]).join(h(1.5em))
#line(length: 100%, stroke: 0.6pt)

#grid(
  columns: (1fr, 84mm),
  gutter: 6mm,
  [
    = Findings
    #list(..data.findings)
    = Treated
    #strong(data.treated)
    #if data.without_contour != "" {
      text(fill: alert)[\ Selected, but without a contour and in no target: #data.without_contour]
    }

    #data.residual
    #ruled(
      columns: (1fr, auto, auto, auto),
      align: (left, right, left, left),
      [Combination], [cc], [Untreated neck], [Parotids, estimated Gy],
      ..data.combinations.flatten(),
    )
  ],
  align(center)[
    #svg(data.neck, width: 100%)
    #set text(size: 7pt, fill: grey)
    Risk in %: #data.legend.map(((label, colour)) => [#swatch(colour) #label]).join(h(0.7em)) \
    Heavy outline: treated. White: no risk model.
  ],
)

= Departures from the guideline
#if data.departures.len() == 0 [None.] else { text(fill: alert, list(..data.departures)) }

= Levels
#text(size: 8pt, ruled(
  columns: (auto, auto, auto, auto, 1fr),
  align: (left, left, left, right, left),
  fill: (_, y) => if y > 0 and data.levels.at(y - 1).treated { rgb("#e8f1fa") },
  table.header[Level][Treat][Risk (95 % interval)][cc][Why],
  ..data.levels.map(row => (row.level, if row.treated { strong(row.dose) } else { row.dose }, row.risk, row.volume, row.reason)).flatten(),
))

#block(breakable: false, above: 1.3em)[
  = Targets
  #data.preset
  #if data.targets.len() == 0 [There is no target.] else {
    ruled(
      columns: (auto, auto, 1fr, auto, auto),
      [Dose], [Fractions], [Holds], [CTV], [PTV],
      ..data.targets.map(((colour, dose, is-final, ..rest)) => if is-final {
        ([#swatch(colour) #dose], ..rest)
      } else {
        ([#h(1.2em)#dose], ..rest).map(cell => text(size: 7.5pt, fill: grey, cell))
      }).flatten(),
    )
  }
]

#set text(size: 8pt)
#for (title, lines) in data.sections.filter(section => section.at(1).len() > 0) [
  #heading(title)
  #list(..lines)
]

// The slices take the room that the text leaves, so that the report keeps to two pages.
#block(height: 1fr, above: 1.3em, layout(room => {
  set text(size: 7pt, fill: grey)
  let rows = if room.height > 85mm { 2 } else { 1 }
  let height = calc.max(15mm, calc.min((room.height - 6mm) / rows - 6mm, 68mm))
  grid(
    columns: (1fr,) * calc.div-euclid(4, rows),
    gutter: 2mm,
    align: center,
    ..data.slices.map(one => stack(
      spacing: 1.2mm,
      box(fill: black, clip: true, svg(one.svg, width: 100%, height: height, fit: "contain")),
      one.caption,
    )),
  )
  if data.slices.len() > 0 [CTVs in their colours, primary GTVs in green, nodal GTVs in yellow, all levels in thin white.]
}))

#if data.replan != none [
  #pagebreak(weak: true)
  = Changes since the earlier CT (#data.replan.date)
  #list(..data.replan.notes, ..data.replan.warnings.map(line => text(fill: alert, line)))
  #ruled(
    columns: (1fr,) * 7,
    align: (left, right, right, right, right, left, left),
    table.header(..data.replan.headers),
    ..data.replan.rows.flatten(),
  )
]
