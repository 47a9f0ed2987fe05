"""Text that a spreadsheet, a page or LaTeX would act on if it were not kept as text."""

FOREIGN = (
    "=1+1",
    "<script>console.log('ran')</script>",
    r"\input{other}",
    '"><b id="injected">',
    "$(true) & 5%|_",
)
