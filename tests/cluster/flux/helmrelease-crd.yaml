# The part of the HelmRelease v2 API that these tests use. Applied strictly, it refuses any other field.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.toolkit.fluxcd.io
spec:
  group: helm.toolkit.fluxcd.io
  names: {kind: HelmRelease, plural: helmreleases}
  scope: Namespaced
  versions:
    - name: v2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [interval]
              properties:
                interval: &text {type: string}
                chart: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
                values: *any
                upgrade: *any
                postRenderers:
                  type: array
                  items:
                    type: object
                    properties:
                      kustomize:
                        type: object
                        properties:
                          images:
                            type: array
                            items:
                              type: object
                              required: [name]
                              properties: {name: *text, newName: *text, newTag: *text, digest: *text}
                          patches:
                            type: array
                            items:
                              type: object
                              required: [patch]
                              properties:
                                patch: *text
                                target:
                                  type: object
                                  properties:
                                    group: *text
                                    version: *text
                                    kind: *text
                                    name: *text
                                    namespace: *text
                                    labelSelector: *text
                                    annotationSelector: *text
