import { mount } from 'svelte';
import App from './shell/App.svelte';
import './style.css';

mount(App, { target: document.body });
