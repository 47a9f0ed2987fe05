# CLEVR-Ref+'s main table: IEP-Ref's masks and MAttNet's boxes. Never run at full size.
# No backend runs these models: write their predictions to these paths.
models:
  - name: IEP-Ref-700K-programs
    backend: predictions
    files:
      - {benchmark: clevr-ref+, split: val, task: mask, path: data/iep-ref-700k-programs/clevr-ref+.val.mask.jsonl}

  - name: MAttNet
    backend: predictions
    files:
      - {benchmark: clevr-ref+, split: val, task: bbox_rec, path: data/mattnet/clevr-ref+.val.bbox_rec.jsonl}

benchmarks:
  - name: clevr-ref+
    splits: [val]
    tasks: [mask, bbox_rec]

protocol: official
