# The function's metadata, with the schema of its config.
apiVersion: config.kubernetes.io/v1alpha1
kind: KRMFunctionDefinition
metadata:
  name: policies.holdfast
spec:
  group: holdfast
  names:
    kind: Policy
  description: Catches changes to immutable Kubernetes fields before they are applied, and pins, marks or aborts.
  publisher: holdfast
  scope: namespaced
  tags: [mutator, validator, immutable]
  versions:
    - name: v1
      license: Apache-2.0
      idempotent: true
      usage: ../docs/kustomize.md
      examples:
        - examples/transformer
        - examples/generator
        - examples/wasm
        - examples/shop
      runtime:
        container:
          image: holdfast # as built from the Dockerfile beside this file
          requireNetwork: false
          requireStorageMount: false
      schema:
        openAPIV3Schema:
          type: object
          required: [apiVersion, kind]
          additionalProperties: false
          properties:
            apiVersion: {type: string, enum: [holdfast/v1]}
            kind: {type: string, enum: [Policy]}
            metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              additionalProperties: false
              properties:
                rules:
                  description: What to do about particular conflicts. The first rule that matches holds.
                  type: array
                  items:
                    type: object
                    anyOf: [{required: [onChange]}, {required: [skip]}]
                    additionalProperties: false
                    properties:
                      match:
                        description: Every key that is given must match.
                        type: object
                        additionalProperties: false
                        properties:
                          kind: {type: string, description: "A kind as kubectl takes it, such as pvc or Job.batch."}
                          name: {type: string, description: "A name, in which * stands for any text."}
                          namespace: {type: string, description: "A namespace, in which * stands for any text."}
                          labels: {type: object, additionalProperties: {type: string}}
                          field: {type: string, description: "A path, such as spec.storageClassName."}
                      onChange: {type: string, enum: [pin, recreate, abort]}
                      skip: {type: boolean, example: false, description: Whether to let the objects through unjudged and untouched.}
                      oldVolume: {type: string, enum: [keep, release, delete]}
                      clearFinalizers: {type: boolean}
                      moveData: {type: boolean, example: false}
                immutable:
                  description: More immutable fields, such as those that an operator's webhook enforces.
                  type: array
                  items:
                    type: object
                    required: [kind, fields]
                    additionalProperties: false
                    properties:
                      kind: {type: string}
                      fields: {type: array, items: {type: string}}
                      reason: {type: string, description: What a diagnostic says of these fields.}
                formats:
                  description: More data formats that a program cannot open in another major version.
                  type: array
                  items:
                    type: object
                    required: [name, images, major]
                    properties:
                      name: {type: string}
                      images: {type: array, items: {type: string}}
                      major: {type: string, example: '^(\d+)'}
                      allows: {type: string, enum: [same, next, newer]}
                      folder: {type: string}
                      variables: {type: array, items: {type: string}}
                onChange:
                  description: What to do about a conflict that no rule matches.
                  type: string
                  enum: [pin, recreate, abort]
                consent:
                  description: Objects that may be recreated or removed although they hold data, as KIND/[NAMESPACE/]NAME.
                  type: array
                  items: {type: string, example: pvc/shop/orders}
                skip:
                  description: Objects to let through unjudged and untouched, as KIND/[NAMESPACE/]NAME.
                  type: array
                  items: {type: string, example: sc/premium}
                markFor:
                  description: Appliers whose own recreate marker is written too.
                  type: array
                  items: {type: string, enum: [flux, argocd, kapp]}
                oldVolume:
                  description: What becomes of a replaced claim's volume.
                  type: string
                  enum: [keep, release, delete]
                clearFinalizers:
                  description: Whether to clear the finalizers that hold up a recreation.
                  type: boolean
                moveData:
                  description: Whether a recreation copies a replaced claim's data to its new volume.
                  type: boolean
                renamed:
                  description: The workloads, claims and claim templates that have a new name, each as OLD=NEW.
                  type: array
                  items: {type: string, example: data=storage}
                copyImage:
                  description: The image that copies data.
                  type: string
                allAtOnce:
                  description: Whether a move stops all replicas of a StatefulSet together.
                  type: boolean
                maxDowntime:
                  description: The longest that a move may keep a workload or a replica stopped.
                  type: string
                  example: 5m
                namespace:
                  description: The namespace of manifests that name none.
                  type: string
                applier:
                  description: What applies the output. Without it, each live object tells.
                  type: string
                  enum: [client, server, helm3, helm4]
                fieldManager:
                  description: The applier's field manager.
                  type: string
                kubeVersion:
                  description: The Kubernetes version whose rules hold.
                  type: string
                  example: "1.34"
                strict:
                  description: Whether an object that could not be checked fails the run.
                  type: boolean
                noPrune:
                  description: Whether nothing deletes the objects that the resources lack.
                  type: boolean
                showEnv:
                  description: Whether diagnostics show the values of environment variables.
                  type: boolean
                showValues:
                  description: Whether diagnostics show free text, such as arguments and a ConfigMap's data.
                  type: boolean
                probe:
                  description: Which objects get a dry run. The WASM build takes only none.
                  type: string
                  enum: [suspects, all, none]
                onError:
                  description: What to do when the cluster cannot be read. Native only.
                  type: string
                  enum: [fail, pass]
                context:
                  description: The kubeconfig context. Native only.
                  type: string
                kubeconfig:
                  description: The kubeconfig file. Native only.
                  type: string
                timeout:
                  description: The most time to spend on the cluster. Native only.
                  type: string
                  example: 30s
                live:
                  description: A file of live state, to read in place of a cluster. Native only.
                  type: string
                previous:
                  description: A file of the manifests last applied. Native only.
                  type: string
                report:
                  description: A file to write the JSON report to. Native only.
                  type: string
                verbose:
                  description: Whether to show each request and decision on stderr. Native only.
                  type: boolean
                kustomization:
                  description: The folder to build, when kustomize runs holdfast as a generator. Native only.
                  type: string
