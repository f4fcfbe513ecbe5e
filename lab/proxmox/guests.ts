/** Starts and stops a VM, whose template says whether it is a container or a QEMU guest. */
import { seedOf } from "./cloud-init.js";
import { type Cluster, type Guest, nicsOf, type Vm } from "./cluster.js";
import { ContainerGuest } from "./container-guest.js";
import { QemuGuest } from "./qemu-guest.js";

const guests = new WeakMap<Vm, Guest>();
let lastInterface = 0;

export function guestOf(cluster: Cluster, id: number, vm: Vm): Guest {
  const guest = guests.get(vm) ?? (vm.disk ? new QemuGuest(vm, `${cluster.folder}/vm-${id}`) : new ContainerGuest(vm));
  guests.set(vm, guest);
  return guest;
}

export async function boot(cluster: Cluster, id: number, vm: Vm): Promise<void> {
  const nics = nicsOf(id, vm);
  const interfaces = nics.map(() => `guest${++lastInterface}`);
  const guest = guestOf(cluster, id, vm);
  const plug = async (): Promise<void> => {
    for (const [index, nic] of nics.entries()) await cluster.network.plug(nic, `${interfaces[index]}`);
  };
  try {
    await guest.start(seedOf(cluster, vm, nics), interfaces, plug);
  } catch (error) {
    await guest.powerOff();
    throw error;
  }
  vm.started = Date.now();
}

export async function powerOff(cluster: Cluster, id: number, vm: Vm): Promise<void> {
  if (vm.started === undefined) return;
  vm.started = undefined;
  await guestOf(cluster, id, vm).powerOff();
  for (const nic of nicsOf(id, vm)) await cluster.network.unplug(nic);
}
