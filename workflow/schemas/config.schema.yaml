# Generated from the declared keys by `make schema`. Do not edit.
$schema: https://json-schema.org/draft/2020-12/schema
title: refeval configuration
type: object
additionalProperties: false
required: [models, benchmarks]
properties:
  models:
    description: The models to evaluate.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name, backend]
      properties:
        name: {description: The label in results., minLength: 1, type: string}
        model: {description: Which model. Each backend says what it takes., format: path, minLength: 1, type: string}
        family:
          type: [string, object]
          additionalProperties: true
          description: Prompt and coordinates. A name, or a mapping of `base` and the fields to override. Guessed
            from `model` where known, else generic-unit.
        read_as:
          type: [string, object]
          additionalProperties: true
          description: Read coordinates as this family does and keep the prompt, so no request is repeated.
        revision: {type: string, description: 'A hub revision, or any word that tells checkpoints apart. Under a
            new one, all requests are new.'}
        tasks:
          description: Limits the model to these tasks. By default, all that it can do.
          items:
            enum: [bbox_rec, point, mask, bbox, seg]
            type: string
          minItems: 1
          type: array
          uniqueItems: true
        min_score: {type: number, description: 'Where any number of targets may be right, boxes under this confidence
            are dropped.', maximum: 1, minimum: 0}
        segmenter: {type: string, description: 'Turns boxes or points into masks. A SAM or SAM 2 hub name or folder,
            or `box` to fill boxes in.', format: path, minLength: 1}
        device:
          default: auto
          description: Where a local model or the segmenter runs. auto takes CUDA, else MPS, else the CPU.
          examples: [auto, cpu, mps, cuda, 'cuda:1']
          pattern: ^(auto|cpu|mps|cuda(:[0-9]+)?)$
          type: string
        series: {type: string, description: The line in the report's history chart that this model is a version
            of.}
        version: {type: string, description: Its place in the series.}
        date:
          type: string
          description: Its place in the series, as YYYY-MM-DD.
          examples: ['2026-03-31']
          format: date
        published: {type: string, description: The row of the published scores to set beside it. Matched by name
            where left out.}
        variants:
          additionalProperties:
            type: [object, 'null']
          description: Models of their own, named `name:variant`, each with keys that override the entry's. Only
            they run.
          type: object
        prompt:
          type: [string, object]
          additionalProperties: false
          description: Replaces the prompt. One text for the grounding tasks, or a mapping from task to text.
          properties:
            bbox_rec: {type: string}
            point: {type: string}
            mask: {type: string}
            bbox: {type: string}
            seg: {type: string}
        repeats: {default: 1, description: Independent draws of each answer. Scores are their mean., maximum: 100,
          minimum: 1, type: integer}
        redo:
          description: Stored answers of these kinds are requested again, each time that the config runs.
          items:
            enum: [empty, cut-off]
            type: string
          type: array
          uniqueItems: true
        price:
          additionalProperties: false
          description: What a million tokens cost, in any currency.
          properties:
            input: {minimum: 0, type: number}
            output: {minimum: 0, type: number}
          required: [input, output]
          type: object
        max_cost: {type: number, description: No request is sent that would take the cost of the entry's stored
            answers past this., minimum: 0}
        processor: {additionalProperties: true, description: 'Options for a local model''s processor, such as do_image_splitting
            or max_pixels.', type: object}
        dtype:
          default: auto
          description: A local model's precision. auto is a chat model's own on a GPU, and otherwise float32.
          enum: [auto, float32, float16, bfloat16]
          type: string
        system_prompt: {type: string, description: 'A system message, sent before each request.'}
        generation:
          additionalProperties: true
          description: Overrides the protocol's settings (temperature 0, max_tokens 1024). A null leaves one out.
          properties:
            temperature:
              minimum: 0
              type: [number, 'null']
            top_p:
              maximum: 1
              minimum: 0
              type: [number, 'null']
            top_k:
              type: [integer, 'null']
            seed:
              type: [integer, 'null']
            max_tokens:
              minimum: 1
              type: [integer, 'null']
            max_completion_tokens:
              minimum: 1
              type: [integer, 'null']
            max_new_tokens:
              minimum: 1
              type: [integer, 'null']
            min_tokens:
              minimum: 0
              type: [integer, 'null']
            min_new_tokens:
              minimum: 0
              type: [integer, 'null']
            frequency_penalty:
              type: [number, 'null']
            presence_penalty:
              type: [number, 'null']
            repetition_penalty:
              type: [number, 'null']
            min_p:
              type: [number, 'null']
          type: object
        extra_body:
          additionalProperties: true
          description: Further fields for the body of each request.
          properties:
            mm_processor_kwargs: {type: object}
          type: object
        allow_cut_off: {default: false, description: Go on even if nearly all of the first answers are cut off or
            empty., type: boolean}
        api_url: {type: string, description: 'The server''s base URL, such as http://localhost:8000/v1.'}
        serve:
          type: [string, object]
          additionalProperties: false
          description: 'In place of `api_url`, a server for the job to start: vllm, sglang, transformers or a mapping.'
          format: word
          properties:
            engine:
              enum: [vllm, sglang, transformers]
              type: string
            command:
              items: {type: string}
              type: array
            args:
              items: {type: string}
              type: array
            gpus: {minimum: 0, type: integer}
            mem_mb: {minimum: 1, type: integer}
            start_timeout: {exclusiveMinimum: 0, type: number}
        api_key_env: {type: string, description: The name of the environment variable that holds the key. Leave
            out to send none.}
        api_key_header:
          type: string
          description: The header that carries the key, for a gateway that takes no bearer token.
          examples: [api-key, x-api-key]
          pattern: ^[A-Za-z][A-Za-z0-9_-]*$
        concurrency: {default: 32, description: 'The most requests in flight, over all of the model''s jobs. Fewer
            are sent if the server throttles.', minimum: 1, type: integer}
        requests_per_minute: {type: number, description: 'The most requests a minute, retries included, over all
            of the model''s jobs.', exclusiveMinimum: 0}
        retries: {default: 8, description: Further tries for a request that meets a temporary fault., minimum: 0,
          type: integer}
        timeout: {default: 300, description: 'Seconds for one request, not counting its wait behind earlier ones
            that the server is answering.', exclusiveMinimum: 0, type: number}
        max_outage: {type: number, description: Seconds to wait for a server that has stopped answering. By default
            120 for each of `retries`., minimum: 0}
        detail:
          enum: [auto, low, high, original]
          type: string
          description: The resolution at which the server is to look at an image. Leave out to send none.
        files:
          description: The predictions files, one for each split and task.
          items:
            additionalProperties: false
            properties:
              benchmark: {description: A benchmark's label or name., type: string}
              split: {description: Needed where the benchmark lists several., type: string}
              task:
                enum: [bbox_rec, point, mask, bbox, seg]
                type: string
              path: {format: path, type: string}
              encoding: {description: 'Of a file that is not UTF-8 or UTF-16, such as cp1250.', type: string}
            required: [benchmark, path]
            type: object
          minItems: 1
          type: array
        batch_size: {default: 8, description: Requests in one batch of a local chat model., minimum: 1, type: integer}
        adapter: {type: string, description: 'A LoRA adapter''s hub name or folder, loaded on top of `model`.',
          format: path, minLength: 1}
        trust_remote_code: {default: false, description: Run the code that comes with the checkpoint., type: boolean}
        device_map:
          enum: [auto, balanced, balanced_low_0, sequential]
          type: [string, object]
          additionalProperties: true
          description: Spreads the model over several devices, in place of `device`.
        gpus: {type: integer, description: 'With `device_map`, the GPUs that a cluster job asks for.', minimum: 1}
        backend: {description: Which backend., type: string}
  benchmarks:
    description: The benchmarks to evaluate on.
    type: array
    minItems: 1
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {description: Which benchmark., type: string}
        label: {description: 'Its name in results, where one benchmark is listed twice.', minLength: 1, type: string}
        splits:
          description: By default, the partition's splits that the source has.
          items: {minLength: 1, type: string}
          minItems: 1
          type: array
          uniqueItems: true
        tasks:
          description: By default the benchmark's first task.
          items:
            enum: [bbox_rec, point, mask, bbox, seg]
            type: string
          minItems: 1
          type: array
          uniqueItems: true
        partition: {type: string, description: 'By default the one that papers use, or that a local source holds.',
          format: word}
        source: {type: string, description: A local file or folder instead of the download. Its layout is recognised.,
          format: path, minLength: 1}
        images: {type: string, description: 'The images'' folder, or a mirror''s URL, where the source has none.',
          format: path}
        encoding: {type: string, description: 'The encoding of local text files that are not UTF-8 or UTF-16, such
            as cp1250.', minLength: 1}
        scorer: {type: string, description: 'A scorer in place of the benchmark''s own, for the tasks that it scores.'}
        box_format:
          default: xyxy
          description: How a custom benchmark writes its boxes.
          enum: [xyxy, xywh, cxcywh, yxyx]
          type: string
        normalized: {default: false, description: A custom benchmark's boxes are fractions of the image's width
            and height., type: boolean}
        box_scale: {type: integer, description: 'What stands for the image''s whole width or height in a custom
            benchmark: 100 or 1000.', minimum: 1}
        targets:
          enum: [one, any, one_or_none]
          type: string
          description: How many targets a custom benchmark's rows may have. By default, what its rows show.
        columns: {additionalProperties: true, description: 'A custom benchmark''s own names for image, expression,
            box, mask, id, group, width and height. `box` may be four columns, and `group` several.', type: object}
        question: {type: string, description: 'The words around {expression} in a custom benchmark''s questions.'}
        revision: {type: string, description: 'The commit, tag or branch of a `source` on the hub. By default main.'}
        subset: {type: string, description: 'The configuration of a `source` on the hub, where it has several.'}
        reviewed_labels: {type: string, description: 'Adds the group `clean` to RefCOCO, + and g: the folder of
            Ref-L4''s reviewed labels, or `download`.', format: path, minLength: 1}
        language:
          default: en
          description: 'Of ScreenSpot-Pro''s instructions: English or Chinese.'
          enum: [en, cn]
          type: string
  protocol:
    default: standard
    description: Whose prompts, parser and rules for missing answers apply.
    enum: [standard, official, evalscope, lmms-eval]
    type: string
  limit:
    type: [number, 'null']
    default: null
    description: Samples per split, or a fraction of it. A seeded draw; a larger limit includes a smaller one.
    exclusiveMinimum: 0
  seed: {default: 0, description: 'Seeds the draw, the bootstrap and generated splits.', minimum: 0, type: integer}
  shards: {default: 1, description: Jobs that share one model's requests., maximum: 512, minimum: 1, type: integer}
  allow_failed: {default: 0, description: How many of a model's requests may fail and be scored as wrong., minimum: 0,
    type: integer}
  cache: {default: resources, description: The folder for downloads and images. Projects can share one., format: path,
    type: string}
  results:
    default: results
    description: The folder for the report and the exports. Runs with different ones can go on at the same time.
    examples: [results/ablation]
    format: path
    pattern: ^[^{}]+$
    type: string
  log_to:
    description: Trackers that the scores are sent to, by step for a series.
    items:
      enum: [mlflow, tensorboard, wandb]
      type: string
    type: array
    uniqueItems: true
