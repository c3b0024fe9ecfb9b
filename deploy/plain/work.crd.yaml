apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homeward.dev/revision: "2"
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
            x-kubernetes-map-type: atomic
          status:
            description: "As in Karmada: conditions, and manifestStatuses."
            nullable: true
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
