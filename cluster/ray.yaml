# A Ray cluster on machines that you reach by SSH, each with depthgen installed. See docs/scaling.md.
cluster_name: depthgen

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]

auth:
  ssh_user: YOUR_USER
  ssh_private_key: YOUR_KEY_FILE # Ray copies it to the head, which starts the workers with it

min_workers: 2
max_workers: 2

# Ray asks for this token. Make it first:
#   RAY_AUTH_MODE=token ray get-auth-token --generate
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

setup_commands:
  - chmod 600 ~/.ray/auth_token
  - depthgen doctor
  # Ray's three metrics ports ask for no token, so they are closed to other machines.
  - >-
    rule='INPUT ! -i lo -p tcp -m multiport --dports 44207,44217,44227 -j REJECT';
    sudo iptables -C $rule || sudo iptables -I $rule

# The dashboard, which accepts jobs, listens on loopback only: `ray dashboard` tunnels to it.
head_start_ray_commands:
  - ray stop # so that `ray up` works a second time
  - >-
    RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1
    --metrics-export-port=44207 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=44207
