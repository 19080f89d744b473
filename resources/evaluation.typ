// The layout of an evaluation's report. lymphplanner/commissioning/results.py supplies the content.
#let data = json(bytes(sys.inputs.data))
#let muted = text.with(size: 7.5pt, fill: luma(95))
#let picture(source, ..size) = image(bytes(source), format: "svg", ..size)
#let figures(cohort) = table(
  columns: (1fr,) + (auto,) * 6,
  align: (left,) + (right,) * 6,
  inset: (x: 5pt, y: 2.4pt),
  stroke: none,
  fill: (_, y) => if calc.odd(y) { luma(244) },
  table.header(..data.headings.map(strong), table.hline(stroke: 0.6pt)),
  ..cohort.rows.flatten(),
)

#set document(title: "Contour evaluation")
#set text(font: "Noto Sans", size: 8.5pt, hyphenate: false)
#show heading: set text(size: 10pt)
#set page(
  paper: "a4",
  margin: 15mm,
  footer: context muted[Contour evaluation #h(1fr) #data.made · page #counter(page).display("1 of 1", both: true)],
)

#text(size: 15pt, weight: "bold")[Contour evaluation]
#grid(columns: 2, column-gutter: 4mm, row-gutter: 2mm, ..data.details.map(((key, value)) => (muted(key), value)).flatten())

#strong(data.cohorts.first().headline)
#if data.failures.len() > 0 {
  text(fill: rgb("#b3261e"))[#data.failures.len() more could not be scored: see the notes.]
}
#if data.cohort_plot != none [
  = Cohorts
  #list(..data.cohorts.slice(1).map(cohort => [#strong(cohort.name): #cohort.headline]))
  #picture(data.cohort_plot, width: 100%)
]

= Levels and combinations
#figures(data.cohorts.first())
#muted(data.method)

#for (title, plot) in data.plots {
  block(breakable: false)[
    #heading(title)
    #muted[A dot is one scan, and the red bar the median.]
    #picture(plot, width: 100%)
  ]
}

= Worst cases
#block(sticky: true, data.colours.zip(("reference", "tested")).map(((colour, name)) => [#box(width: 1.5em, height: 0.5em, fill: rgb(colour)) #name]).join(h(1.5em)))
#for case in data.worst {
  block(breakable: false)[
    #strong(case.name) · #case.text
    #grid(
      columns: (1fr,) * 3,
      gutter: 2mm,
      align: center,
      ..case.pictures.map(((source, caption)) => stack(
        spacing: 1.2mm,
        box(fill: black, clip: true, picture(source, width: 100%, height: 46mm, fit: "contain")),
        muted(caption),
      )),
    )
  ]
}

#for cohort in data.cohorts.slice(1) [
  #heading(cohort.name)
  #block(sticky: true, cohort.headline)
  #figures(cohort)
]

#for (title, lines) in (("Not scored", data.failures), ("Notes", data.notes)) {
  if lines.len() > 0 [#heading(title) #list(..lines)]
}

= How the names were read
#grid(columns: (1fr, 1fr), gutter: 1.6mm, ..data.mapping.map(((name, region)) => [#name #muted[as] #region]))
#if data.unused.len() > 0 { muted[Not used: #data.unused.join(", ").] }
