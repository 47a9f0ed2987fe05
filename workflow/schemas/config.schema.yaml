# Generated from the declared keys by `make schema`. Do not edit.
$schema: https://json-schema.org/draft/2020-12/schema
title: refeval configuration
type: object
additionalProperties: false
required: [models, benchmarks]
properties:
  models:
    description: A list of the models to evaluate.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name, backend]
      properties:
        name: {description: The label in results., type: string, minLength: 1}
        model: {description: 'The served name (openai); a hub name or folder (transformers, detector, or with `serve`);
            `module:function` (python); `whole-image`, the default, or `absent` (baseline).', type: string, format: path,
          minLength: 1}
        family:
          description: 'Prompt and coordinates: a name, or a mapping of `base` and the fields to override. By default
            found from `model`, its server, its files or a probe.'
          type: [string, object]
          additionalProperties: true
        read_as:
          description: Reads coordinates as this family does and keeps the prompt, so no request is repeated.
          type: [string, object]
          additionalProperties: true
        revision: {description: 'A hub revision, or any word that tells checkpoints apart. Under a new one, all
            requests are new. Two entries that ask the same of different URLs need one.', type: string}
        tasks:
          description: Limits the model to these tasks. By default, all that it can do.
          type: array
          items:
            type: string
            enum: [bbox_rec, point, mask, detect, count, bbox, seg]
          minItems: 1
          uniqueItems: true
        min_score: {description: 'Where any number of targets may be right, boxes under this confidence are dropped.
            By default 0.7 on gRefCOCO, else 0.1 for a detector.', type: number, minimum: 0, maximum: 1}
        segmenter: {description: 'Turns boxes or points into masks. A SAM or SAM 2 hub name or folder, or `box`
            to fill boxes in.', type: string, format: path, minLength: 1}
        device:
          description: 'Where a local model or the segmenter runs: `cpu`, `mps`, `cuda` or `cuda:1`. `auto` takes
            CUDA, else MPS, else the CPU.'
          type: string
          pattern: ^(auto|cpu|mps|cuda(:[0-9]+)?)$
          examples: [auto, cpu, mps, cuda, 'cuda:1']
          default: auto
        series: {description: 'The training run that the model is a checkpoint of, and its line in the report''s
            history chart. It needs `version` or `date`.', type: string}
        version: {description: 'Its place in the series, such as a training step.', type: string}
        date:
          description: Its place in the series, as YYYY-MM-DD.
          type: string
          format: date
          examples: ['2026-03-31']
        published: {description: The row of the published scores to set beside it. Matched by name where left out.,
          type: string}
        variants:
          description: Models of their own, named `name:variant`, each with keys that override the entry's. Only
            they run.
          type: object
          additionalProperties:
            type: [object, 'null']
        prompt:
          description: Replaces the family's prompt. One text with `{expression}` for the grounding tasks, or a
            mapping from task to text.
          type: [string, object]
          additionalProperties: false
          properties:
            bbox_rec: {type: string}
            point: {type: string}
            mask: {type: string}
            detect: {type: string}
            count: {type: string}
            bbox: {type: string}
            seg: {type: string}
        max_pixels: {description: An image of more pixels is shrunk to this many before it is sent., type: integer,
          minimum: 1, maximum: 10000000000}
        min_pixels: {description: An image of fewer pixels is enlarged to this many before it is sent., type: integer,
          minimum: 1, maximum: 100000000}
        ablation:
          description: Shuffles the expression's words, leaves it out, or sends a grey image. The samples stay the
            same.
          type: string
          enum: [shuffle-words, no-expression, blank-image]
        zoom:
          description: Asks again on a crop around the answer. The crop's share of each side, such as 0.5, or a
            mapping of `ratio` or `size`, `border`, `enlarge`, `depth` and `min_side`.
          type: [number, object]
          additionalProperties: true
          exclusiveMinimum: 0
          exclusiveMaximum: 1
        strategy:
          description: 'A plugin''s way of asking more than once: its name, or a mapping of `name` and its keys.'
          type: [string, object]
          additionalProperties: true
        repeats: {description: Independent draws of each answer. Scores are their mean., type: integer, minimum: 1,
          maximum: 100, default: 1}
        redo:
          description: Stored answers of these kinds are requested again, each time that the config runs.
          type: array
          items:
            type: string
            enum: [empty, cut-off]
          uniqueItems: true
        spot_check: {description: 'The most stored requests that a command asks again, to see that the weights are
            still the same. 0 trusts the stored answers, under any name or URL.', type: integer, minimum: 0, maximum: 256,
          default: 16}
        price:
          description: 'What a million tokens cost, in any currency: `{input: 0.2, output: 0.6}`.'
          type: object
          additionalProperties: false
          required: [input, output]
          properties:
            input: {type: number, minimum: 0}
            output: {type: number, minimum: 0}
        max_cost: {description: Stops the run before the stored answers of the entry and all its variants cost more
            than this. It needs `price`., type: number, minimum: 0}
        processor: {description: 'Options for a local model''s processor, such as do_image_splitting or max_pixels.',
          type: object, additionalProperties: true}
        dtype:
          description: A local model's precision. `auto` is a chat model's own on a GPU, and otherwise float32.
            A run warns if its answers mix precisions.
          type: string
          enum: [auto, float32, float16, bfloat16]
          default: auto
        system_prompt: {description: 'A system message, sent before each request.', type: string}
        max_tokens: {description: 'The longest answer. By default, one that 1,024 tokens cut off is asked again
            with up to 32,768.', type: integer, minimum: 1}
        generation:
          description: Sampling settings, by default temperature 0. A null leaves one out, and `n` above 1 is refused.
          type: object
          additionalProperties: true
          properties:
            temperature:
              type: [number, 'null']
              minimum: 0
            top_p:
              type: [number, 'null']
              minimum: 0
              maximum: 1
            top_k:
              type: [integer, 'null']
            seed:
              type: [integer, 'null']
            max_tokens:
              type: [integer, 'null']
              minimum: 1
            max_completion_tokens:
              type: [integer, 'null']
              minimum: 1
            max_new_tokens:
              type: [integer, 'null']
              minimum: 1
            min_tokens:
              type: [integer, 'null']
              minimum: 0
            min_new_tokens:
              type: [integer, 'null']
              minimum: 0
            frequency_penalty:
              type: [number, 'null']
            presence_penalty:
              type: [number, 'null']
            repetition_penalty:
              type: [number, 'null']
            min_p:
              type: [number, 'null']
        extra_body:
          description: Further fields for the body of each request.
          type: object
          additionalProperties: true
          properties:
            mm_processor_kwargs: {type: object}
        allow_cut_off: {description: Go on even if nearly all of the first answers are cut off or empty., type: boolean,
          default: false}
        api_url: {description: 'The server''s base URL, such as http://localhost:8000/v1.', type: string}
        serve:
          description: 'In place of `api_url`, a server that the job starts and ends: `vllm`, `sglang`, `transformers`,
            or a mapping of `engine` or `command`, `args`, `gpus`, `mem_mb` and `start_timeout`.'
          type: [string, object]
          additionalProperties: false
          format: word
          properties:
            engine:
              type: string
              enum: [vllm, sglang, transformers]
            command:
              type: array
              items: {type: string}
            args:
              type: array
              items: {type: string}
            gpus: {type: integer, minimum: 0}
            mem_mb: {type: integer, minimum: 1}
            start_timeout: {type: number, exclusiveMinimum: 0}
        trust_remote_code: {description: Runs the code that comes with the checkpoint. refeval never asks., type: boolean,
          default: false}
        api_key_env: {description: The name of the environment variable that holds the key. By default no key is
            sent. A key in the config or the URL is refused., type: string}
        api_key_header:
          description: The header that carries the key, for a gateway that takes no bearer token. Azure's is known.
          type: string
          pattern: ^[A-Za-z][A-Za-z0-9_-]*$
          examples: [api-key, x-api-key]
        concurrency: {description: 'The most requests in flight, over all of the model''s jobs. Fewer are sent if
            the server throttles.', type: integer, minimum: 1, default: 32}
        requests_per_minute: {description: 'The most requests a minute, retries included, over all of the model''s
            jobs.', type: number, exclusiveMinimum: 0}
        retries: {description: Further tries for a request that meets a temporary fault., type: integer, minimum: 0,
          default: 8}
        timeout: {description: 'Seconds for one request, not counting its wait behind earlier ones that the server
            is answering. One that is given more room has eight times as long.', type: number, exclusiveMinimum: 0,
          default: 300}
        max_outage: {description: Seconds to wait for a server that has stopped answering. By default 120 for each
            of `retries`., type: number, minimum: 0}
        detail:
          description: The resolution at which the server is to look at an image. By default none is sent, but `original`
            to gpt-5.4.
          type: string
          enum: [auto, low, high, original]
        files:
          description: 'The predictions to import: a list of `{benchmark, split, task, path, encoding}`. `split`
            and `task` are needed where the benchmark lists several, and `encoding` where the file is not UTF-8
            or UTF-16.'
          type: array
          items:
            type: object
            additionalProperties: false
            required: [benchmark, path]
            properties:
              benchmark: {type: string, description: A benchmark's label or name.}
              split: {type: string, description: Needed where the benchmark lists several.}
              task:
                type: string
                enum: [bbox_rec, point, mask, detect, count, bbox, seg]
              path: {type: string, format: path}
              encoding: {type: string, description: 'Of a file that is not UTF-8 or UTF-16, such as cp1250.'}
          minItems: 1
        batch_size: {description: Requests in one batch of a local chat model., type: integer, minimum: 1, default: 8}
        adapter: {description: 'A LoRA adapter''s hub name or folder, loaded on top of `model`.', type: string,
          format: path, minLength: 1}
        device_map:
          description: Spreads the model over several devices, in place of `device`. A strategy, or a mapping from
            module to device.
          type: [string, object]
          enum: [auto, balanced, balanced_low_0, sequential]
          additionalProperties: true
        gpus: {description: 'With `device_map`, the GPUs that a cluster job asks for. By default one.', type: integer,
          minimum: 1}
        backend: {description: Which backend., type: string}
  benchmarks:
    description: A list of the benchmarks to evaluate on.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {description: Which benchmark., type: string}
        label: {description: 'Its name in results, by default `name`. Needed where one benchmark is listed twice.',
          type: string, minLength: 1}
        splits:
          description: The splits to run. By default all that the source has.
          type: array
          items: {type: string, minLength: 1}
          minItems: 1
          uniqueItems: true
        tasks:
          description: The tasks to run. By default the benchmark's first.
          type: array
          items:
            type: string
            enum: [bbox_rec, point, mask, detect, count, bbox, seg]
          minItems: 1
          uniqueItems: true
        partition: {description: '`unc`, `umd`, `google` or `lmms-lab`. By default the one that papers use or that
            a local source holds, and `lmms-lab` under the protocols `evalscope` and `lmms-eval`.', type: string,
          format: word}
        source: {description: A local file or folder instead of the download. Its layout is recognised., type: string,
          format: path, minLength: 1}
        images: {description: 'The images'' folder, where the source has none. For a public benchmark, a mirror''s
            URL will do.', type: string, format: path}
        encoding: {description: 'The encoding of local text files that are not UTF-8 or UTF-16, such as cp1250.',
          type: string, minLength: 1}
        scorer: {description: 'A scorer in place of the benchmark''s own, for the tasks that it scores.', type: string}
        box_format:
          description: How a custom benchmark writes its boxes.
          type: string
          enum: [xyxy, xywh, cxcywh, yxyx]
          default: xyxy
        normalized: {description: 'A custom benchmark''s coordinates are fractions of the image''s width and height.
            `false` states that they are pixels, where they look like another scale.', type: boolean}
        box_scale: {description: 'What stands for the image''s whole width or height in a custom benchmark: 100
            or 1000.', type: integer, minimum: 1}
        targets:
          description: How many targets a custom benchmark's rows may have. By default, what its rows show. That
            decides every row's prompt and metrics, so state it if rows will be added.
          type: string
          enum: [one, any, one_or_none]
        columns: {description: 'A custom benchmark''s own names for image, expression, box, mask, id, group, width
            and height. `box` may be four columns, and `group` several.', type: object, additionalProperties: true}
        question: {description: 'The words around {expression} in a custom benchmark''s questions.', type: string}
        revision: {description: 'The commit, tag or branch of a `source` on the hub. By default main.', type: string}
        subset: {description: 'The configuration of a `source` on the hub, where it has several.', type: string}
        reviewed_labels: {description: 'Adds the group `clean` to RefCOCO, + and g: the folder of Ref-L4''s reviewed
            labels, or `download`.', type: string, format: path, minLength: 1}
        language:
          description: 'The language of the instructions: English or Chinese.'
          type: string
          enum: [en, cn]
          default: en
  protocol:
    description: Whose prompts, parser and rules for missing answers apply.
    type: string
    enum: [standard, official, evalscope, lmms-eval]
    default: standard
  limit:
    description: Samples per split, or a fraction under 1. A seeded draw, in which a larger limit includes a smaller
      one. The protocols `evalscope` and `lmms-eval` take the first rows.
    type: [number, 'null']
    exclusiveMinimum: 0
    default: null
  seed: {description: 'Seeds the draw, the bootstrap and generated splits.', type: integer, minimum: 0, default: 0}
  shards: {description: Jobs that share one model's requests., type: integer, minimum: 1, maximum: 512, default: 1}
  allow_failed: {description: How many of a model's requests may fail and be scored as wrong., type: integer, minimum: 0,
    default: 0}
  cache: {description: The folder for downloads and images. Projects can share one., type: string, format: path,
    default: resources}
  results:
    description: The folder for the report and the exports. Runs with different ones can go on in one project at
      the same time.
    type: string
    format: path
    pattern: ^[^{}]+$
    examples: [results/ablation]
    default: results
  log_to:
    description: Trackers that the scores are sent to, by step for a series.
    type: array
    items:
      type: string
      enum: [mlflow, tensorboard, wandb]
    uniqueItems: true
