apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homeward.dev/revision: "1"
  name: works.work.karmada.io
spec:
  group: work.karmada.io
  names:
    kind: Work
    listKind: WorkList
    plural: works
    singular: work
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload.manifests[0].kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
      type: string
    - jsonPath: .status.manifestStatuses[0].health
      name: Health
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One object that is to be on the cluster that this namespace is named after.
        properties:
          spec:
            properties:
              preserveResourcesOnDeletion:
                description: A rollback would not delete the object. Deleting the Work itself never does.
                nullable: true
                type: boolean
              suspendDispatching:
                description: Write nothing to the cluster. Status is still collected.
                nullable: true
                type: boolean
              workload:
                properties:
                  manifests:
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                required:
                - manifests
                type: object
            required:
            - workload
            type: object
          status:
            nullable: true
            properties:
              applied:
                description: Only the built-in dispatcher writes this.
                nullable: true
                properties:
                  fingerprint:
                    type: string
                  manifest:
                    type: string
                required:
                - manifest
                - fingerprint
                type: object
              conditions:
                default: []
                items:
                  properties:
                    lastTransitionTime:
                      default: ""
                      type: string
                    message:
                      default: ""
                      type: string
                    reason:
                      default: ""
                      type: string
                    status:
                      default: ""
                      type: string
                    type:
                      default: ""
                      type: string
                  type: object
                type: array
              manifestStatuses:
                default: []
                items:
                  properties:
                    health:
                      default: ""
                      description: Healthy, Unhealthy or Unknown.
                      type: string
                    identifier:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    status:
                      description: The object's status, without its lists.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - identifier
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
