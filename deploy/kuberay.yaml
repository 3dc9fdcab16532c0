# raysearch on Kubernetes, with the KubeRay operator (1.5.1 or later). See docs/cluster.md.
# This example has not been applied to a cluster.
#   docker build -f deploy/Dockerfile -t REGISTRY/raysearch . && docker push REGISTRY/raysearch
#   kubectl apply -f deploy/kuberay.yaml
#   kubectl port-forward "$(kubectl get pod -o name -l ray.io/cluster=raysearch,ray.io/node-type=head)" 8265 5000 &
#   export RAY_AUTH_TOKEN=$(kubectl get secret raysearch -o jsonpath='{.data.auth_token}' | base64 -d)
#   raysearch sweep DATA --address http://127.0.0.1:8265
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: raysearch-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 300Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: raysearch
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "4"}
    template:
      spec:
        containers:
          - name: ray
            image: &image REGISTRY/raysearch
            env:
              - {name: RAYSEARCH_WORKDIR, value: /runs}
              # What Ray cannot tell a sweep: the most CPUs on nodes without a GPU, and the most GPUs.
              - {name: RAYSEARCH_MAX_CPUS, value: "4"}
              - {name: RAYSEARCH_MAX_GPUS, value: "4"}
            resources:
              limits: {cpu: "6", memory: 24Gi}
            volumeMounts: &runs
              - {name: runs, mountPath: /runs}
          - name: mlflow
            image: *image
            # On the pod's loopback: `kubectl port-forward` reaches it, and other pods do not.
            command:
              - mlflow
              - server
              - --host=127.0.0.1
              - --port=5000
              - --workers=1
              - --no-serve-artifacts
              - --backend-store-uri=sqlite:////runs/mlflow.db
              - --default-artifact-root=/runs/mlflow-artifacts
            env:
              - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            resources:
              limits: {cpu: "1", memory: 2Gi}
            volumeMounts: *runs
        volumes:
          - name: runs
            persistentVolumeClaim: {claimName: raysearch-runs}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: *image
              resources:
                limits: {cpu: "8", memory: 28Gi, nvidia.com/gpu: 1}
