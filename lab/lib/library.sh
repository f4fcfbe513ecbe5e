# Everything that a service file may call.

source "$LAB_ROOT/lib/messages.sh"
source "$LAB_ROOT/lib/services.sh"
source "$LAB_ROOT/lib/cache.sh"
source "$LAB_ROOT/lib/conda.sh"
source "$LAB_ROOT/lib/debian.sh"
source "$LAB_ROOT/lib/certificates.sh"
source "$LAB_ROOT/lib/mounts.sh"
source "$LAB_ROOT/lib/processes.sh"
source "$LAB_ROOT/lib/programs.sh"
source "$LAB_ROOT/lib/scratch.sh"
source "$LAB_ROOT/lib/typescript.sh"
