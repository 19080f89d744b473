// The layout of the review report. lymphplanner/reports/review_report.py supplies the content.
#let data = json(bytes(sys.inputs.data))
#let grey = luma(95)
#let alert = rgb("#b3261e")
#let svg(source, ..size) = image(bytes(source), format: "svg", ..size)
#let swatch(colour) = box(
  width: 0.8em, height: 0.8em, baseline: 0.05em, fill: rgb(colour), stroke: 0.3pt + grey,
)
// Keeps a right-to-left name from reordering the text around it.
#let isolated(name) = "\u{2068}" + name + "\u{2069}"
#let ruled = table.with(
  inset: (x: 3pt, y: 2.7pt),
  stroke: (_, y) => (bottom: if y == 0 { 0.6pt } else { 0.25pt + luma(200) }),
)

#set document(title: "Peer review")
#set text(font: "Noto Sans", size: 8.5pt, hyphenate: false)
#set par(leading: 0.5em, spacing: 0.7em)
#set enum(spacing: 0.6em)
#show heading: set text(size: 9.5pt)
#show heading: set block(above: 1.3em, below: 0.6em)
#show table.cell.where(y: 0): strong
#set page(
  paper: "a4",
  margin: (x: 15mm, top: 13mm, bottom: 15mm),
  footer: text(size: 7pt, fill: grey)[#isolated(data.name) · ID #isolated(data.id) #h(1fr) #data.made],
)

#let level-table = {
  let columns = if data.has_dose { range(7) } else { (0, 1, 2, 3, 6) }
  let titles = ("Level", "Risk %", "Required", "In CTV %", "D95", "Mean", "")
  let aligns = (left, right, left, right, right, right, left)
  set text(size: 7.5pt)
  ruled(
    columns: (..columns.slice(1).map(_ => auto), 1fr),
    align: columns.map(index => aligns.at(index)),
    ..columns.map(index => titles.at(index)),
    ..for row in data.levels {
      let fill = if row.is_alarm { alert } else if row.is_required { black } else { grey }
      let weight = if row.is_alarm { "bold" } else { "regular" }
      columns.map(index => text(fill: fill, weight: weight, row.cells.at(index)))
    },
  )
}

#let slice-figure(slice, height) = align(center)[
  #svg(slice.svg, width: 100%, height: height, fit: "contain")
  #v(-0.5em)
  #text(size: 7pt, slice.caption)
]
#let legend = text(size: 7pt, data.legend.map(((label, colour)) => box[#swatch(colour) #label]).join(h(1em)))

#let body = [
  #text(fill: grey)[Peer review] #h(1fr)
  #if not data.commissioned { text(fill: alert, weight: "bold")[NOT COMMISSIONED] }

  #text(size: 15pt, weight: "bold", isolated(data.name)) #h(1em)
  #text(fill: grey)[ID] #isolated(data.id) #h(1em) #text(fill: grey)[CT of] #data.date
  #line(length: 100%, stroke: 0.6pt)
  #grid(
    columns: (auto, 1fr), column-gutter: 1em, row-gutter: 0.6em,
    ..data.inputs.map(((key, value)) => (text(fill: grey, key), value)).flatten(),
  )

  = Findings
  #if data.findings.all(((_, is-alarm)) => not is-alarm) [
    No missed #if data.has_dose [or underdosed] level or GTV was found.
  ]
  #enum(..data.findings.map(((message, is-alarm)) => text(fill: if is-alarm { alert } else { black }, message)))

  #block(below: 1.4em, strong(data.residual.join(linebreak())))

  #if data.dvh == none {
    grid(
      columns: (80mm, 1fr), gutter: 5mm,
      [= Levels
        #level-table],
      [= Images
        #grid(columns: (1fr, 1fr), gutter: 2mm, ..data.slices.map(slice => slice-figure(slice, 42mm)))
        #legend],
    )
  } else {
    grid(
      columns: (1fr, 76mm), gutter: 5mm,
      [= Levels (doses in Gy)
        #level-table],
      [= Dose-volume histograms
        #svg(data.dvh, width: 100%)
        #set text(size: 7.5pt)
        #ruled(
          columns: (1fr, auto, auto, auto),
          align: (left, right, right, right),
          [Gy], [D95], [Mean], [Max],
          ..data.curves.map(((colour, name, ..cells)) => ([#swatch(colour) #name], ..cells)).flatten(),
        )],
    )
    grid(columns: (1fr,) * 4, gutter: 1.5mm, ..data.slices.map(slice => slice-figure(slice, 38mm)))
    legend
  }

  #set text(size: 7pt)
  #if data.notes.len() > 0 [*Notes and assumptions.* #data.notes.join(" ")]

  #text(fill: grey, data.limits)
]

// A long list of findings reduces the page's scale, so that nothing is cut off.
#layout(size => {
  let fits(factor) = measure(block(width: size.width / factor, body)).height * factor <= size.height
  let factor = range(20, 4, step: -1).map(step => step / 20).find(fits)
  if factor == none { body } else {
    place(scale(factor * 100%, origin: top + left, box(width: size.width / factor, height: size.height / factor, body)))
  }
})
