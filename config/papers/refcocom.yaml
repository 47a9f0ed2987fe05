# RefCOCOm's main table: UniRES's row. Never run at full size.
# No backend runs this model: write its predictions to these paths. Fetch the data by hand into data/refcocom.
models:
  - name: UniRES
    backend: predictions
    files:
      - {benchmark: refcocom, split: val, task: mask, path: data/unires/refcocom.val.mask.jsonl}
      - {benchmark: refcocom, split: testA, task: mask, path: data/unires/refcocom.testA.mask.jsonl}
      - {benchmark: refcocom, split: testB, task: mask, path: data/unires/refcocom.testB.mask.jsonl}

benchmarks:
  - name: refcocom
    splits: [val, testA, testB]
    tasks: [mask]

protocol: official
