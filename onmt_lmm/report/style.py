"""The page's style sheet."""

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1f23; background: #fff;
  max-width: 78rem; margin: 0 auto; padding: 1rem 1.25rem 3rem; }
h2 { margin-top: 2.2rem; padding-bottom: .2rem; border-bottom: 1px solid #c9ced4; }
h3 { margin: 1.8rem 0 .5rem; }
nav a { margin-right: 1.2rem; }
table { border-collapse: collapse; }
th, td { padding: .3rem .7rem; vertical-align: top; border-bottom: 1px solid #e3e6ea; }
thead th { border-bottom: 2px solid #1c1f23; }
small { display: block; color: #59616b; font-size: .78rem; font-weight: normal; }
.scores { overflow-x: auto; font-variant-numeric: tabular-nums; }
.scores th, .scores td { text-align: right; white-space: nowrap; }
.scores tr > :first-child { text-align: left; }
.better { background: #ddeefa; }
.worse { background: #fde6d4; }
.notes { color: #59616b; font-size: .82rem; padding-left: 1.1rem; overflow-wrap: anywhere; }
.key span { margin-right: 1.2rem; display: inline-block; }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; }
svg { max-width: 100%; height: auto; }
svg text { font-size: 13px; fill: #3c434b; text-anchor: middle; }
svg .left { text-anchor: end; }
svg line { stroke: #e3e6ea; }
svg .interval { stroke: #1c1f23; }
svg polyline { fill: none; stroke-width: 1.6; }
.translations { max-height: 80vh; overflow: auto; border: 1px solid #c9ced4; }
.translations table { table-layout: fixed; width: 100%; }
.translations thead th { position: sticky; top: 0; background: #f1f3f5; }
.translations tr > :first-child { width: 2.2rem; color: #59616b; font-weight: normal; }
.translations td, .translations thead th { overflow-wrap: anywhere; }
.translations td[dir=rtl] { font-size: 1.1em; line-height: 1.7; }
.heat td { padding: .1rem .5rem; }
.heat svg { display: block; }
mark { color: inherit; background: none; }
.wrong { background: #fbcfc4; }
.near { background: #fdf0b0; border-bottom: 2px solid #c99700; }
.missed { border-bottom: 2px dotted #59616b; }
"""
