# The paper's dataset on Kubernetes with KubeRay. See docs/scaling.md for the two secrets.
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
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image YOUR_REGISTRY/depthgen
          env:
            - name: RAY_AUTH_MODE
              value: token
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: { name: depthgen-ray, key: auth_token }
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
      secretName: depthgen-ray
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # the head only schedules
      template:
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
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *storage
                resources:
                  limits: { cpu: "16", memory: 16Gi, nvidia.com/gpu: "1" }
