# Run with `refeval run`. Relative paths start at the working folder.
models:
  - name: my-model                    # the label in results
    backend: openai                   # or transformers, detector, python, predictions, baseline
    model: Qwen/Qwen2.5-VL-7B-Instruct
    api_url: http://localhost:8000/v1
    # api_key_env: OPENAI_API_KEY     # the variable's name, never the key
    # family: qwen2.5-vl              # prompt and coordinates; by default found from the model
    concurrency: 32

  - name: whole-image                 # the floor: it never looks at the image
    backend: baseline

benchmarks:
  # `refeval list benchmarks` shows the others; `custom` is your own data.
  - name: refcoco
    splits: [val]
    tasks: [bbox_rec]                 # or point, mask; bbox and seg ask for captions
    # source: data/refcoco            # a local copy instead of the download
    # images: data/train2014          # where the source has no images

protocol: standard                    # or official, evalscope, lmms-eval
limit: 100                            # samples per split. Remove it for a full run; these 100 are not asked again
seed: 0
shards: 1
allow_failed: 0
