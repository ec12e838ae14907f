"""Newton's system for the receivers, with the devices' replies eliminated.

In the notation of `Model`, let W = λ_m ω_mk, r = ρ h − μ s and σ = (1 − ρ) / 2. Half of each
derivative of Σ λ E is

    gradient_m  = λ_m β w_m + Σ_k W (r G b + |b|² (σ G c + ε ∘ w_m)),
    block_m     = λ_m β I + Σ_k W (ρ G b bᵀ Gᵀ + |b|² (σ G Gᵀ + diag ε)),
    coupling_mz = W (ρ (c·z) G b + r G z + 2 (b·z) (σ G c + ε ∘ w_m)),

where z runs over the devices' moves. The devices follow the receivers, so the Hessian is the
Schur complement diag(block) − coupling couplingᵀ.
"""

import math

import numpy as np

from airopt.core.compiled import inner
from airopt.power.descent._linear_kernel import System, dot
from airopt.power.descent._reply_kernel import outward, rho
from airopt.power.descent.records import Model, Point
from airopt.power.tolerances import TINY


@inner
def assemble(model: Model, point: Point, system: System) -> None:
    """Fill the gradient, the blocks and the coupling at a point whose devices have replied."""
    for m in range(len(point.error)):
        _set_block(model, point, system, m)
        _set_coupling(model, point, system, m)
    hold_budgets(model, point, system.coupling)


@inner
def _set_coupling(model: Model, point: Point, system: System, m: int) -> None:
    """Set a cell's rows of the coupling: G times a vector for each device, and the part of ε."""
    _, entries, devices = model.in_phase.shape
    of_x, of_y = system.heard[0, :devices], system.heard[0, devices:]
    for j in range(1 + model.free):
        for k in range(devices):
            weight, residual = point.weight[m] * model.link_weight[m, k], point.residual[m, k]
            move_x, move_y = weight * point.move_x[j, k], weight * point.move_y[j, k]
            gain_x, gain_y, x, y = point.gain_x[m, k], point.gain_y[m, k], point.x[k], point.y[k]
            coherent = rho(model, k)
            heard = coherent * (gain_x * move_x + gain_y * move_y)
            scattered = (1 - coherent) * (x * move_x + y * move_y)
            of_x[k] = heard * x + residual * move_x + scattered * gain_x
            of_y[k] = heard * y + residual * move_y + scattered * gain_y
        for i in range(entries):
            row = system.coupling[m * entries + i, j * devices :]
            for k in range(devices):
                row[k] = model.in_phase[m, i, k] * of_x[k] + model.quadrature[m, i, k] * of_y[k]
            if model.channel_error.size:
                factor = 2 * point.weight[m] * point.receiver[m, i]
                for k in range(devices):
                    growth = model.link_weight[m, k] * outward(point, j, k)
                    row[k] += factor * growth * model.channel_error[m, i, k]


@inner
def hold_budgets(model: Model, point: Point, rows: np.ndarray) -> None:
    """Project out of rows over the moves what would change the power of a cell at its budget."""
    devices = len(point.x)
    for m in range(len(point.error)):
        if point.budget_price[m] == 0:
            continue
        own = model.cell_order[model.cell_start[m] : model.cell_start[m + 1]]
        for row in rows:
            product, square = 0.0, TINY
            for j in range(1 + model.free):
                for k in own:
                    normal = model.budget_share[k] * outward(point, j, k)
                    product += normal * row[j * devices + k]
                    square += normal * normal
            for j in range(1 + model.free):
                for k in own:
                    normal = model.budget_share[k] * outward(point, j, k)
                    row[j * devices + k] -= normal * product / square


@inner
def _set_block(model: Model, point: Point, system: System, m: int) -> None:
    """Set a cell's gradient and block. The axes of ρ b bᵀ + σ |b|² I are b, and b turned by 90°."""
    _, entries, devices = model.in_phase.shape
    heard, first, weight = system.heard, m * entries, point.weight[m]
    axes = 1
    for k in range(devices):
        axes = 2 if model.coherence[k] < 1 else axes
    for i in range(entries):
        diagonal, gradient = point.noise_weight[m], 0.0
        for k in range(devices):
            x, y, link_weight = point.x[k], point.y[k], model.link_weight[m, k]
            link_x, link_y = model.in_phase[m, i, k], model.quadrature[m, i, k]
            sigma, power = (1 - rho(model, k)) / 2, x * x + y * y
            arriving = link_x * x + link_y * y
            heard[i, k] = arriving * math.sqrt(link_weight * (1 - sigma))
            if axes == 2:
                heard[i, devices + k] = (link_y * x - link_x * y) * math.sqrt(link_weight * sigma)
            scattered = sigma * power * (link_x * point.gain_x[m, k] + link_y * point.gain_y[m, k])
            gradient += link_weight * (point.residual[m, k] * arriving + scattered)
            if model.channel_error.size:
                diagonal += link_weight * power * model.channel_error[m, i, k]
        system.gradient[first + i] = weight * (gradient + diagonal * point.receiver[m, i])
        for j in range(i + 1):
            system.block[m, i, j] = weight * dot(heard[i], heard[j], axes * devices)
        system.block[m, i, i] += weight * diagonal
