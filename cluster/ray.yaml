# A Ray cluster on machines that you reach by SSH, each with depthgen installed. See docs/scaling.md.
cluster_name: depthgen

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]

auth:
  ssh_user: YOUR_USER

min_workers: 2
max_workers: 2

# Every Ray port asks for this token. Make it first:
#   RAY_AUTH_MODE=token ray get-auth-token --generate
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - chmod 600 ~/.ray/auth_token
  - depthgen doctor

# The dashboard, which accepts jobs, listens on loopback only: `ray dashboard` tunnels to it.
head_start_ray_commands:
  - >-
    RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
