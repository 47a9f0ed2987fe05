# gRefCOCO's main tables: ReLA's masks and MDETR's boxes. Never run at full size.
# No backend runs these models, and their authors publish no prediction files: write your own to these paths.
models:
  - name: ReLA
    backend: predictions
    files:
      - {benchmark: grefcoco, split: val, task: mask, path: data/rela/grefcoco.val.mask.jsonl}
      - {benchmark: grefcoco, split: testA, task: mask, path: data/rela/grefcoco.testA.mask.jsonl}
      - {benchmark: grefcoco, split: testB, task: mask, path: data/rela/grefcoco.testB.mask.jsonl}

  - name: MDETR
    backend: predictions
    files:
      - {benchmark: grefcoco, split: val, task: bbox_rec, path: data/mdetr/grefcoco.val.bbox_rec.jsonl}
      - {benchmark: grefcoco, split: testA, task: bbox_rec, path: data/mdetr/grefcoco.testA.bbox_rec.jsonl}
      - {benchmark: grefcoco, split: testB, task: bbox_rec, path: data/mdetr/grefcoco.testB.bbox_rec.jsonl}

benchmarks:
  - name: grefcoco
    splits: [val, testA, testB]
    tasks: [mask, bbox_rec]

protocol: official
