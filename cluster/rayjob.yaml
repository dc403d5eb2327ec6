# The paper's dataset on Kubernetes with KubeRay 1.6 or later. See docs/scaling.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: depthgen
spec:
  entrypoint: depthgen render --ids 10000 --expr 41 --views 12 --out s3://YOUR_BUCKET/faces
  shutdownAfterJobFinishes: true
  backoffLimit: 3 # each new attempt resumes
  activeDeadlineSeconds: 86400
  submitterPodTemplate:
    metadata: &ours
      labels: { app: depthgen }
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image YOUR_REGISTRY/depthgen
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # KubeRay makes the token and gives it to every pod
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # the head only schedules
      template:
        metadata: *ours
        spec:
          containers:
            - name: head
              image: *image
              envFrom: &storage
                - secretRef: { name: depthgen-storage }
              resources:
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          metadata: *ours
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *storage
                resources:
                  limits: { cpu: "16", memory: 16Gi, nvidia.com/gpu: "1" }
---
# Ray's metrics ports ask for no token, so only the job's own pods and the operator may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: depthgen
spec:
  podSelector:
    matchLabels: { app: depthgen }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: depthgen }
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: { app.kubernetes.io/component: kuberay-operator }
      ports:
        - port: 8265
