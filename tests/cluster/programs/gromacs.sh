#!/bin/sh
# A box of water. GROMACS notes each checkpoint in md.log.
set -e
printf '#include "oplsaa.ff/%s.itp"\n' forcefield spce >topol.top
printf '[ system ]\nwater\n[ molecules ]\n' >>topol.top
gmx -quiet solvate -cs spc216 -box 3 -p topol.top -o water.gro
printf 'nsteps = -1\ndt = 0.0002\ngen-vel = yes\ntcoupl = v-rescale\ntc-grps = system\ntau-t = 0.1\nref-t = 300\n' >md.mdp
gmx -quiet grompp -f md.mdp -c water.gro -maxwarn 9
exec nice gmx -quiet mdrun -nt 1 -nb cpu -pin off -cpt 0.23
